# The sink, behind Numaflow's HTTP source. Replace the source and the image with your own.
# It needs the claim in claim.yaml, and Numaflow 1.7.0 for the HTTP source's service.
apiVersion: numaflow.numaproj.io/v1alpha1
kind: MonoVertex
metadata:
  name: "{{resource}}"
spec:
  # Numaflow scales by a source's backlog, and an HTTP source has none. With one such as Kafka,
  # raise `max`, and see claim.yaml.
  scale:
    min: 1
    max: 1
  limits:
    # An HTTP client waits for its batch, and the engine waits this long for a batch to fill.
    readTimeout: 10ms
  # A namespace at Pod Security's `restricted` level needs these, and Numaflow 1.8.2.
  # `fsGroup` lets the sinks write to their volumes.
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
  volumes:
    - name: dead-letters
      persistentVolumeClaim:
        claimName: "{{resource}}-dead-letters"
  source:
    http:
      service: true
  sink:
    udsink:
      container:
        image: {{name}}:dev
        env:
          - name: METRICS_LISTEN
            value: 0.0.0.0:9090
        ports:
          - {name: sink-metrics, containerPort: 9090}
        resources:
          requests: {cpu: 100m, memory: 64Mi}
        securityContext: *container-security
    # The same image keeps each bad message with its reason, ready to be replayed.
    fallback:
      udsink:
        container:
          image: {{name}}:dev
          env:
            - name: DEAD_LETTERS_DIR
              value: /dead-letters
            - name: METRICS_LISTEN
              value: 0.0.0.0:9091
          ports:
            - {name: fb-metrics, containerPort: 9091}
          volumeMounts:
            - name: dead-letters
              mountPath: /dead-letters
          resources:
            requests: {cpu: 10m, memory: 32Mi}
          securityContext: *container-security
    # Without a backoff, the engine retries every millisecond. When it is told to stop, it first
    # finishes its backoff, so the cap must be well under the 30 s that a pod has to stop.
    retryStrategy:
      backoff:
        interval: 500ms
        factor: 2
        cap: 10s
        jitter: 0.2
      onFailure: retry
