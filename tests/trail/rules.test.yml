# Each example rule is quiet while the ledger is well, and fires once it is not.
rule_files: [../../docs/recipes/alerts.yml]
evaluation_interval: 5m
tests:
  - interval: 1m
    input_series:
      - { series: 'up{job="consent"}', values: 1x60 0x1600 }
      - { series: consent_writes_halted, values: 0x60 1x1600 }
      - { series: consent_head_age_seconds, values: 1x60 90x1600 }
      - { series: 'consent_http_requests_total{status="5xx"}', values: 0x60 0+60x1600 }
      - { series: 'consent_servers{condition="stale"}', values: 0x60 1x1600 }
      - { series: consent_oldest_request_age_seconds, values: 3600x60 200000x1600 }
      - { series: 'consent_webhook_delay_seconds{webhook="chat"}', values: 5x60 700x1600 }
      - { series: consent_report_only, values: 0x60 1x1600 }
      - { series: consent_index_rebuilding, values: 0x60 1x1600 }
    promql_expr_test:
      - expr: count(ALERTS)
        eval_time: 55m
        exp_samples: []
      - expr: count(ALERTS{alertstate="firing"})
        eval_time: 26h
        exp_samples: [{ labels: "{}", value: 9 }]
