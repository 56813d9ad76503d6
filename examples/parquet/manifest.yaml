# Collects clicks, and writes a Parquet object to S3 every hour. It needs the claims in claim.yaml
# and ../dead-letters/claim.yaml, and:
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
  # Lets the sinks' user write to the volumes.
  securityContext:
    fsGroup: 65532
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
        volumeMounts:
          - {name: data, mountPath: /data}
        securityContext:
          runAsNonRoot: true
          runAsUser: 65532
          allowPrivilegeEscalation: false
    # Keeps each bad message with its reason, ready to be replayed.
    fallback:
      udsink:
        container:
          image: example-dead-letters:dev
          env:
            - name: OUT_DIR
              value: /dead-letters
          volumeMounts:
            - {name: dead-letters, mountPath: /dead-letters}
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            allowPrivilegeEscalation: false
    # Without a backoff, the engine retries every millisecond.
    retryStrategy:
      backoff:
        interval: 500ms
        factor: 2
        cap: 10s
        jitter: 0.2
      onFailure: retry
