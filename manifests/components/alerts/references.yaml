varReference:
  - kind: PrometheusRule
    path: spec/groups/rules/expr
