# .pre-commit-config.yaml, for a project that uses MCP servers.
repos:
  - repo: local
    hooks:
      - id: consent-check
        name: MCP launches are approved
        language: system
        entry: consent check --lock consent.lock --no-start
        pass_filenames: false
        always_run: true
