# Acknowledges generated messages and keeps none, to show the most that a pod can move.
# It needs Numaflow 1.5.0, for the backoff's `factor`, `cap` and `jitter`.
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
    # Without a backoff, the engine retries every millisecond. It waits one out before it stops,
    # so the cap must be well under the pod's 30 s.
    retryStrategy:
      backoff:
        interval: 500ms
        factor: 2
        cap: 10s
        jitter: 0.2
      onFailure: retry
