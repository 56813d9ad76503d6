# Collects clicks, and writes a Parquet object to S3 every hour.
# It needs Numaflow 1.7.0, for the HTTP source's service.
# It also needs the claims in claim.yaml and ../dead-letters/claim.yaml, and:
#   kubectl create secret generic example-parquet --from-literal=OBJECT_URL=s3://BUCKET/clicks \
#     --from-literal=AWS_REGION=... --from-literal=AWS_ACCESS_KEY_ID=... \
#     --from-literal=AWS_SECRET_ACCESS_KEY=...
apiVersion: numaflow.numaproj.io/v1alpha1
kind: MonoVertex
metadata:
  name: example-parquet
spec:
  # One process owns the stored windows, and must be up when a window closes. In an update the new
  # pod starts while the old one stops. On the same node its sink waits for the directory's lock,
  # and on another the pod waits for the ReadWriteOnce volume.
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
    - name: data
      persistentVolumeClaim:
        claimName: example-parquet
    - name: dead-letters
      persistentVolumeClaim:
        claimName: dead-letters
  source:
    http:
      service: true
  sink:
    udsink:
      container:
        image: example-parquet:dev
        envFrom:
          - secretRef:
              name: example-parquet
        env:
          - name: STATE_DIR
            value: /data/state
          - name: WINDOW_SECONDS
            value: "3600"
          - name: METRICS_LISTEN
            value: 0.0.0.0:9090
        ports:
          - {name: sink-metrics, containerPort: 9090}
        volumeMounts:
          - {name: data, mountPath: /data}
        resources:
          requests: {cpu: 100m, memory: 256Mi}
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
