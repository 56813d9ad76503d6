# Posts each message to a URL. It needs:
#   kubectl create secret generic example-webhook --from-literal=url=https://...
apiVersion: numaflow.numaproj.io/v1alpha1
kind: MonoVertex
metadata:
  name: example-webhook
spec:
  # Each replica has a rate limit of its own.
  scale:
    min: 1
    max: 2
  source:
    http:
      service: true
  sink:
    udsink:
      container:
        image: example-webhook:dev
        env:
          - name: WEBHOOK_URL
            valueFrom:
              secretKeyRef: {name: example-webhook, key: url}
        securityContext:
          runAsNonRoot: true
          runAsUser: 65532
          allowPrivilegeEscalation: false
    # Takes the bad messages. A log keeps nothing: in production, use a sink that does.
    fallback:
      log: {}
    # Without a backoff, the engine retries every millisecond.
    retryStrategy:
      backoff:
        interval: 500ms
        factor: 2
        cap: 30s
        jitter: 0.2
      onFailure: retry
