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
  # A namespace at Pod Security's `restricted` level needs these, and Numaflow 1.8.2.
  securityContext: &pod-security
    runAsNonRoot: true
    runAsUser: 65532
    runAsGroup: 65532
    fsGroup: 65532
    seccompProfile: {type: RuntimeDefault}
  containerTemplate:
    securityContext: &container-security
      allowPrivilegeEscalation: false
      capabilities: {drop: [ALL]}
  daemonTemplate:
    securityContext: *pod-security
    containerTemplate:
      securityContext: *container-security
  source:
    generator:
      rpu: 5
      duration: 1s
  sink:
    udsink:
      container:
        image: example-log:dev
        env:
          - name: METRICS_LISTEN
            value: 0.0.0.0:9090
        ports:
          - {name: sink-metrics, containerPort: 9090}
        resources:
          requests: {cpu: 100m, memory: 64Mi}
        securityContext: *container-security
    # Without a backoff, the engine retries every millisecond. It waits one out before it stops,
    # so the cap must be well under the pod's 30 s.
    retryStrategy:
      backoff:
        interval: 500ms
        factor: 2
        cap: 10s
        jitter: 0.2
      onFailure: retry
