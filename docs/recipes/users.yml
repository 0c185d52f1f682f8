# .github/workflows/consent.yml, for a project that uses MCP servers.
name: MCP approvals

on:
  pull_request:
  push:
    branches: [main]
  schedule:
    - cron: "17 5 * * *"

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    permissions:
      contents: read
      security-events: write
    env:
      # Repository variables, which a pull request's files cannot change.
      CONSENT_LEDGER_ID: ${{ vars.CONSENT_LEDGER_ID }}
      CONSENT_SOURCE: ${{ vars.CONSENT_SOURCE }}
      CONSENT_REV: ${{ vars.CONSENT_REV }}
    steps:
      - name: Install consent
        run: cargo install --locked --git "$CONSENT_SOURCE" --rev "$CONSENT_REV" consent
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Check every server against the lockfile
        run: consent check --lock consent.lock --format markdown --sarif consent.sarif >> "$GITHUB_STEP_SUMMARY"
      - if: ${{ !cancelled() && hashFiles('consent.sarif') != '' }}
        uses: github/codeql-action/upload-sarif@v4
        with:
          sarif_file: consent.sarif
          category: consent
