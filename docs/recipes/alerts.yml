# Example Prometheus rules. They expect the ledger's scrape job to be called `consent`.
groups:
  - name: consent
    rules:
      - alert: ConsentDown
        expr: up{job="consent"} == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: The ledger does not answer, so no guarded server can start.
      - alert: ConsentWritesHalted
        expr: consent_writes_halted == 1
        labels: { severity: critical }
        annotations:
          summary: The ledger takes no writes, not even revocations. See its log.
      - alert: ConsentHeadOld
        expr: consent_head_age_seconds > 60
        labels: { severity: critical }
        annotations:
          summary: The ledger has stopped signing heads, and clients will soon refuse its answers.
      - alert: ConsentErrors
        expr: sum by (instance) (rate(consent_http_requests_total{status="5xx"}[5m])) > 0.1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Requests are failing. See the ledger's log.
      - alert: ConsentServerChanged
        expr: consent_servers{condition="stale"} > 0
        labels: { severity: warning }
        annotations:
          summary: An approved server has changed. Run `consent pending`.
      - alert: ConsentReviewOverdue
        expr: consent_oldest_request_age_seconds > 2 * 86400
        labels: { severity: warning }
        annotations:
          summary: A request has waited for over two days.
      - alert: ConsentAlertsHeldUp
        expr: consent_webhook_delay_seconds > 600
        labels: { severity: warning }
        annotations:
          summary: The receiver {{ $labels.webhook }} has not taken an alert for ten minutes.
      - alert: ConsentReportOnly
        expr: consent_report_only == 1
        for: 1d
        labels: { severity: warning }
        annotations:
          summary: Guards have blocked nothing for a day.
      - alert: ConsentIndexRebuilding
        expr: consent_index_rebuilding == 1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: The query indexes are not getting rebuilt. See the ledger's log.
