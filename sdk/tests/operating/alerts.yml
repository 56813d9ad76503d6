# Cases for the rules of docs/alerts.yml. Each pod but `well` and `idle` has one fault.
rule_files: [rules.yml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      # Busy, with a blip of each kind that needs nobody.
      - {series: 'udsink_messages_total{pod="well",status="success"}', values: 0+1000x30}
      - {series: 'udsink_messages_total{pod="well",status="failure"}', values: 0+500x30}
      - {series: 'udsink_messages_total{pod="well",status="fallback"}', values: 0+5x30}
      - {series: 'udsink_calls_in_flight{pod="well",sink="s"}', values: 8+0x30}
      - {series: 'udsink_breaker_open{pod="well",sink="s"}', values: 0+0x28 1 1}
      - {series: 'udsink_poison_total{pod="well",action="fallback"}', values: 0+5x30}
      - {series: 'udsink_poison_total{pod="well",action="drop"}', values: 0 1+0x29}
      - {series: 'udsink_divert_budget_spent{pod="well",sink="s"}', values: 0+0x29 1}
      - {series: 'udsink_windows_set_aside{pod="well"}', values: 0+0x30}
      - {series: 'udsink_window_oldest_waiting_seconds{pod="well"}', values: 60+0x30}
      # No traffic is no fault either.
      - {series: 'udsink_messages_total{pod="idle",status="success"}', values: 0+0x30}
      - {series: 'udsink_messages_total{pod="idle",status="failure"}', values: 0+0x30}
      - {series: 'udsink_messages_total{pod="idle",status="fallback"}', values: 0+0x30}
      - {series: 'udsink_calls_in_flight{pod="idle",sink="s"}', values: 0+0x30}

      - {series: 'udsink_breaker_open{pod="down",sink="s"}', values: 3+0x30}
      - {series: 'udsink_messages_total{pod="failing",status="success"}', values: 9+0x30}
      - {series: 'udsink_messages_total{pod="failing",status="failure"}', values: 0+6x30}
      - {series: 'udsink_messages_total{pod="hung",status="success"}', values: 9+0x30}
      - {series: 'udsink_calls_in_flight{pod="hung",sink="s"}', values: 1+0x30}
      - {series: 'udsink_messages_total{pod="diverting",status="success"}', values: 0+100x30}
      - {series: 'udsink_messages_total{pod="diverting",status="fallback"}', values: 0+2x30}
      - {series: 'udsink_poison_total{pod="poison",action="drop"}', values: 0+0x28 1 1}
      - {series: 'udsink_poison_total{pod="new-kind",action="drop"}', values: _x28 1 1 1}
      - {series: 'udsink_divert_budget_spent{pod="spent",sink="s"}', values: 1+0x30}
      - {series: 'udsink_window_messages_total{pod="late",result="late_dropped"}', values: 0+1x30}
      - {series: 'udsink_windows_set_aside{pod="aside"}', values: 1+0x30}
      - {series: 'udsink_window_oldest_waiting_seconds{pod="overdue"}', values: 60+60x30}
    promql_expr_test:
      - expr: count by (alertname, pod) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="SinkDestinationDown",pod="down"}', value: 1}
          - {labels: '{alertname="SinkOnlyFailing",pod="failing"}', value: 1}
          - {labels: '{alertname="SinkCallHanging",pod="hung"}', value: 1}
          - {labels: '{alertname="SinkDivertingMessages",pod="diverting"}', value: 1}
          - {labels: '{alertname="SinkDroppingMessages",pod="poison"}', value: 1}
          - {labels: '{alertname="SinkDroppingMessages",pod="new-kind"}', value: 1}
          - {labels: '{alertname="SinkDivertBudgetSpent",pod="spent"}', value: 1}
          - {labels: '{alertname="SinkDroppingMessages",pod="late"}', value: 1}
          - {labels: '{alertname="SinkWindowSetAside",pod="aside"}', value: 1}
          - {labels: '{alertname="SinkWindowOverdue",pod="overdue"}', value: 1}
