// Checks an export, and proofs from the service, with Go's own transparency log code.
//
// Usage: sumdb EXPORT PROOFS.json
package main

import (
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"
)

type export string

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func (e export) read(name string) []byte {
	return must(os.ReadFile(filepath.Join(string(e), name)))
}

// C2SP paths have no height, and say "entries" where Go says "data".
func (e export) tile(tile tlog.Tile) []byte {
	return e.read(strings.NewReplacer("tile/8/data", "tile/entries", "tile/8/", "tile/").Replace(tile.Path()))
}

func (e export) Height() int                     { return 8 }
func (e export) SaveTiles([]tlog.Tile, [][]byte) {}
func (e export) ReadTiles(tiles []tlog.Tile) (data [][]byte, err error) {
	for _, tile := range tiles {
		data = append(data, e.tile(tile))
	}
	return data, nil
}

func (e export) checkpoint() tlog.Tree {
	verifier := must(note.NewVerifier(strings.TrimSpace(string(e.read("vkey")))))
	lines := strings.Split(must(note.Open(e.read("checkpoint"), note.VerifierList(verifier))).Text, "\n")
	if lines[0] != verifier.Name() {
		log.Fatal("the origin is not the key's name")
	}
	root := must(base64.StdEncoding.DecodeString(lines[2]))
	return tlog.Tree{N: must(strconv.ParseInt(lines[1], 10, 64)), Hash: hashes(root)[0]}
}

func (e export) leaves(size int64) (leaves []tlog.Hash) {
	for number := int64(0); number*256 < size; number++ {
		tile := tlog.Tile{H: 8, L: -1, N: number, W: 256}
		if rest := size - number*256; rest < 256 {
			tile.W = int(rest)
		}
		for bundle := e.tile(tile); len(bundle) > 0; {
			end := 2 + int(binary.BigEndian.Uint16(bundle))
			leaves, bundle = append(leaves, tlog.RecordHash(bundle[2:end])), bundle[end:]
		}
	}
	return leaves
}

func hashes(bytes []byte) []tlog.Hash {
	all := make([]tlog.Hash, len(bytes)/tlog.HashSize)
	for i := range all {
		copy(all[i][:], bytes[i*tlog.HashSize:])
	}
	return all
}

func main() {
	folder := export(os.Args[1])
	tree := folder.checkpoint()
	tiles := tlog.TileHashReader(tree, folder)
	leaves := folder.leaves(tree.N)
	for index, leaf := range leaves {
		proof := must(tlog.ProveRecord(tree.N, int64(index), tiles))
		check(tlog.CheckRecord(proof, tree.N, tree.Hash, int64(index), leaf))
	}
	var proofs []struct {
		N                      int64
		Inclusion, Consistency []byte
	}
	check(json.Unmarshal(must(os.ReadFile(os.Args[2])), &proofs))
	for _, p := range proofs {
		check(tlog.CheckRecord(hashes(p.Inclusion), tree.N, tree.Hash, p.N, leaves[p.N]))
		check(tlog.CheckTree(hashes(p.Consistency), tree.N, tree.Hash, p.N, must(tlog.TreeHash(p.N, tiles))))
	}
	fmt.Printf("accepted %d entries and %d proofs\n", len(leaves), 2*len(proofs))
}
