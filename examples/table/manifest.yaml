# Writes JSON objects to the PostgreSQL table `events`.
# It needs Numaflow 1.7.0, for the HTTP source's service.
# It also needs the claim in ../dead-letters/claim.yaml, and:
#   kubectl create secret generic example-table --from-literal=url=postgres://USER:PASSWORD@HOST/DATABASE
apiVersion: numaflow.numaproj.io/v1alpha1
kind: MonoVertex
metadata:
  name: example-table
spec:
  # An HTTP source does not autoscale. Each replica opens up to 8 connections.
  scale:
    min: 2
    max: 2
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
        claimName: dead-letters
  source:
    http:
      service: true
  sink:
    udsink:
      container:
        image: example-table:dev
        env:
          - name: DATABASE_URL
            valueFrom:
              secretKeyRef: {name: example-table, key: url}
          - name: TABLE
            value: events
          - name: METRICS_LISTEN
            value: 0.0.0.0:9090
        ports:
          - {name: sink-metrics, containerPort: 9090}
        resources:
          requests: {cpu: 100m, memory: 64Mi}
        securityContext: *container-security
    # Keeps each bad message with its reason, ready to be replayed.
    fallback:
      udsink:
        container:
          image: example-dead-letters:dev
          env:
            - name: OUT_DIR
              value: /dead-letters
            - name: METRICS_LISTEN
              value: 0.0.0.0:9091
          ports:
            - {name: fb-metrics, containerPort: 9091}
          volumeMounts:
            - {name: dead-letters, mountPath: /dead-letters}
          resources:
            requests: {cpu: 10m, memory: 32Mi}
          securityContext: *container-security
    # Without a backoff, the engine retries every millisecond.
    retryStrategy:
      backoff:
        interval: 500ms
        factor: 2
        cap: 10s
        jitter: 0.2
      onFailure: retry
