# Acknowledges generated messages and keeps none, to show the most that a pod can move.
apiVersion: numaflow.numaproj.io/v1alpha1
kind: MonoVertex
metadata:
  name: example-blackhole
spec:
  scale:
    min: 1
    max: 1
  source:
    generator:
      rpu: 50000
      duration: 1s
  sink:
    udsink:
      container:
        image: example-blackhole:dev
        securityContext:
          runAsNonRoot: true
          runAsUser: 65532
          allowPrivilegeEscalation: false
    # Without a backoff, the engine retries every millisecond.
    retryStrategy:
      backoff:
        interval: 500ms
        factor: 2
        cap: 30s
        jitter: 0.2
      onFailure: retry
