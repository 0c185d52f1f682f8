# .github/workflows/manifest.yml, for the publisher of an MCP server.
name: MCP manifest

on:
  pull_request:

permissions:
  contents: read

jobs:
  review:
    runs-on: ubuntu-latest
    env:
      CONSENT_SOURCE: ${{ vars.CONSENT_SOURCE }}
      CONSENT_REV: ${{ vars.CONSENT_REV }}
      BASE: ${{ github.event.pull_request.base.sha }}
    steps:
      - name: Install consent
        run: cargo install --locked --git "$CONSENT_SOURCE" --rev "$CONSENT_REV" consent
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
          persist-credentials: false
      # Build the server here, and put its own command in place of ./server.
      - name: Capture what the server shows now
        run: consent capture server -- ./server > "$RUNNER_TEMP/live.json"
      - name: The committed manifest must be that
        run: consent diff --no-launch mcp-manifest.json "$RUNNER_TEMP/live.json"
      - name: Lint it
        run: consent lint server --snapshot mcp-manifest.json
      - name: Take the manifest before this pull request
        run: git show "$BASE:mcp-manifest.json" > "$RUNNER_TEMP/base.json"
      - name: Show what users will be asked to approve
        run: consent diff --no-launch "$RUNNER_TEMP/base.json" mcp-manifest.json --fail-on critical --format markdown >> "$GITHUB_STEP_SUMMARY"
