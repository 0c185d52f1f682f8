# .pre-commit-config.yaml, for the publisher of an MCP server.
repos:
  - repo: local
    hooks:
      - id: consent-manifest
        name: The committed MCP manifest is current
        language: system
        entry: bash -c 'consent diff --no-launch mcp-manifest.json <(consent capture server -- ./server)'
        pass_filenames: false
        always_run: true
      - id: consent-lint
        name: The MCP manifest has no high finding
        language: system
        entry: consent lint server --snapshot mcp-manifest.json
        pass_filenames: false
        files: ^mcp-manifest\.json$
