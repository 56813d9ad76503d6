# Prints five generated messages a second.
# It needs Numaflow 1.5.0, for the backoff's `factor`, `cap` and `jitter`.
apiVersion: numaflow.numaproj.io/v1alpha1
kind: MonoVertex
metadata:
  name: example-log
spec:
  scale:
    min: 1
    max: 1
  source:
    generator:
      rpu: 5
      duration: 1s
  sink:
    udsink:
      container:
        image: example-log:dev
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
