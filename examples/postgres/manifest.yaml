# Upserts orders into PostgreSQL, and logs the confirmations. It needs Numaflow 1.8.0, and:
#   kubectl create secret generic example-postgres --from-literal=url=postgres://...
apiVersion: numaflow.numaproj.io/v1alpha1
kind: MonoVertex
metadata:
  name: example-postgres
spec:
  scale:
    min: 1
    max: 4
  source:
    http:
      service: true
  sink:
    udsink:
      container:
        image: example-postgres:dev
        env:
          - name: DATABASE_URL
            valueFrom:
              secretKeyRef: {name: example-postgres, key: url}
          - name: METRICS_LISTEN
            value: 0.0.0.0:9090
        ports:
          - {name: sink-metrics, containerPort: 9090}
        securityContext:
          runAsNonRoot: true
          runAsUser: 65532
          allowPrivilegeEscalation: false
    # Takes the bad messages. A log keeps nothing: in production, use a sink that does.
    fallback:
      log: {}
    onSuccess:
      log: {}
    # Without a backoff, the engine retries every millisecond.
    retryStrategy:
      backoff:
        interval: 500ms
        factor: 2
        cap: 30s
        jitter: 0.2
      onFailure: retry
