//! Public test vectors for RFC 8785, RFC 6962, signed notes and tiles.

use std::fs;

use consent_proof::{
    Digest, json,
    log::{
        Checkpoint, Proof, Tree, merkle,
        note::Verifier,
        tile::{self, Tile},
    },
};
use serde_json::Value;

use crate::support::{files_under, outside::data};

fn read(path: &str) -> String {
    fs::read_to_string(data(&format!("vectors/{path}"))).unwrap()
}

fn cases(path: &str) -> Vec<Value> {
    read(path)
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

/// `None` unless it is 32 bytes.
fn hash(value: &Value) -> Option<Digest> {
    let hashes = value.as_str()?.parse::<Proof>().ok()?.0;
    (hashes.len() == 1).then(|| hashes[0])
}

fn proof(case: &Value) -> Option<Proof> {
    case["proof"]
        .as_array()
        .into_iter()
        .flatten()
        .map(hash)
        .collect::<Option<_>>()
        .map(Proof)
}

#[test]
#[ignore = "needs the public vectors"]
fn canonical_json_agrees_with_rfc_8785() {
    let inputs = files_under(&data("vectors/jcs/input"));
    assert_eq!(inputs.len(), 6);
    for input in inputs {
        let expected = read(&format!(
            "jcs/output/{}",
            input.file_name().unwrap().display()
        ));
        assert_eq!(
            json::canonical(&json::parse(&fs::read(input).unwrap()).unwrap()),
            expected
        );
    }
    let numbers = read("jcs/es6-numbers-10k.txt");
    assert_eq!(numbers.lines().count(), 10_000);
    for (bits, expected) in numbers.lines().map(|line| line.split_once(',').unwrap()) {
        let text = format!(
            "{:e}",
            f64::from_bits(u64::from_str_radix(bits, 16).unwrap())
        );
        assert_eq!(
            json::canonical(&json::parse(text.as_bytes()).unwrap()),
            expected
        );
    }
}

#[test]
#[ignore = "needs the public vectors"]
fn the_tree_and_its_proofs_agree_with_rfc_6962() {
    let roots: Value = serde_json::from_str(&read("merkle/roots.json")).unwrap();
    let mut tree = Tree::default();
    for leaf in roots["leaves_hex"]
        .as_array()
        .unwrap()
        .iter()
        .map(|leaf| leaf.as_str().unwrap())
    {
        let bytes = (0..leaf.len())
            .step_by(2)
            .map(|at| u8::from_str_radix(&leaf[at..at + 2], 16).unwrap());
        tree.push(merkle::leaf_hash(&Vec::from_iter(bytes)));
    }
    assert_eq!(
        Value::from_iter((0..=8).map(|size| tree.root(size).unwrap().hex())),
        roots["roots_hex_by_size"]
    );

    let inclusion = |c: &Value| {
        Some(merkle::check_inclusion(
            &proof(c)?,
            hash(&c["leafHash"])?,
            c["leafIdx"].as_u64()?,
            c["treeSize"].as_u64()?,
            hash(&c["root"])?,
        ))
    };
    let consistency = |c: &Value| {
        let (old, new) = (
            (c["size1"].as_u64()?, hash(&c["root1"])?),
            (c["size2"].as_u64()?, hash(&c["root2"])?),
        );
        Some(merkle::check_consistency(&proof(c)?, old, new))
    };
    for (file, check) in [
        ("inclusion", &inclusion as &dyn Fn(&Value) -> Option<bool>),
        ("consistency", &consistency),
    ] {
        let cases = cases(&format!("merkle/{file}.jsonl"));
        assert_eq!(cases.len(), 98);
        // The roots of this one valid case are not hashes, so our types cannot hold them.
        for case in cases.iter().filter(|case| {
            case["file"] != "consistency/additional/sizes-are-equal-one-and-proof-is-empty.json"
        }) {
            assert_eq!(
                check(case) != Some(true),
                case["wantErr"],
                "{}",
                case["file"]
            );
        }
    }
}

#[test]
#[ignore = "needs the public vectors"]
fn notes_checkpoints_and_tiles_agree_with_c2sp() {
    let verifier = |case: &Value| case["vkey"].as_str().unwrap().parse::<Verifier>().unwrap();
    let notes = cases("note/examples.jsonl");
    assert_eq!(notes.len(), 2);
    for case in notes {
        let note = case["note"].as_str().unwrap();
        assert!(verifier(&case).open(note).is_some());
        assert!(verifier(&case).open(&format!("x{note}")).is_none());
    }

    let file = |tile: Tile| fs::read(data(&format!("vectors/tiles/log/{tile}"))).unwrap();
    let bundle = file(Tile::row(None, 15).next().unwrap());
    let (entries, _) = tile::unbundle(&bundle);
    assert_eq!(
        tile::bundle(entries.iter().map(|entry| entry.to_vec())),
        bundle
    );
    let mut tree = Tree::default();
    entries
        .iter()
        .for_each(|entry| tree.push(merkle::leaf_hash(entry)));
    assert_eq!(
        Vec::from_iter(Tile::of_hashes(15).map(|tile| tile.hashes(&tree) == Some(file(tile)))),
        [true]
    );
    let checkpoints = cases("tiles/checkpoints.jsonl");
    assert_eq!(checkpoints.len(), 16);
    for (size, case) in (0..).zip(checkpoints) {
        let opened = Checkpoint::open(case["checkpoint"].as_str().unwrap(), &verifier(&case));
        assert_eq!(
            opened,
            Some(Checkpoint {
                size,
                root: tree.root(size).unwrap()
            })
        );
    }
}
