# A Prometheus rule file. operating.md says what to do about each alert.
groups:
  - name: udsink
    rules:
      - alert: SinkDestinationDown
        expr: udsink_breaker_open > 0
        for: 2m
        labels: {severity: critical}
        annotations: {summary: Every call to a destination fails.}
      - alert: SinkOnlyFailing
        expr: |
          sum without (status) (rate(udsink_messages_total{status="failure"}[5m])) > 0
          unless sum without (status) (rate(udsink_messages_total{status!="failure"}[5m])) > 0
        for: 5m
        labels: {severity: critical}
        annotations: {summary: The engine retries and nothing gets through.}
      - alert: SinkCallHanging
        expr: |
          udsink_calls_in_flight > 0
          unless ignoring (sink) sum without (status) (rate(udsink_messages_total[5m])) > 0
        for: 5m
        labels: {severity: critical}
        annotations: {summary: Calls are under way and no batch ends.}
      - alert: SinkDivertBudgetSpent
        expr: udsink_divert_budget_spent > 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: Every message is poison and the stream is held.}
      - alert: SinkDivertingMessages
        expr: |
          sum without (status) (rate(udsink_messages_total{status="fallback"}[15m]))
          / sum without (status) (rate(udsink_messages_total{status!="failure"}[15m])) > 0.01
        for: 5m
        labels: {severity: warning}
        annotations: {summary: Over 1% of messages go to the fallback sink.}
      - alert: SinkDroppingMessages
        expr: |
          increase(udsink_poison_total{action="drop"}[15m]) > 0
          or (udsink_poison_total{action="drop"} unless udsink_poison_total offset 15m)
          or increase(udsink_window_messages_total{result="late_dropped"}[15m]) > 0
        labels: {severity: warning}
        annotations: {summary: Poison or late messages were discarded.}
      - alert: SinkWindowSetAside
        expr: udsink_windows_set_aside > 0
        labels: {severity: warning}
        annotations: {summary: A poison window waits for an operator.}
      - alert: SinkWindowOverdue
        expr: udsink_window_oldest_waiting_seconds > 1800
        labels: {severity: warning}
        annotations: {summary: A closed window has waited for half an hour.}
