# Collects updates, and writes a digest for each user once a day.
# It needs the claims in claim.yaml and ../dead-letters/claim.yaml.
apiVersion: numaflow.numaproj.io/v1alpha1
kind: MonoVertex
metadata:
  name: example-digest
spec:
  # One process owns the stored windows, and must be up when a window closes. In an update the new
  # pod starts while the old one stops, and waits for its lock on the store.
  scale:
    min: 1
    max: 1
  # Lets the sinks' user write to the volumes.
  securityContext:
    fsGroup: 65532
  volumes:
    - name: data
      persistentVolumeClaim:
        claimName: example-digest
    - name: dead-letters
      persistentVolumeClaim:
        claimName: dead-letters
  source:
    http:
      service: true
  sink:
    udsink:
      container:
        image: example-digest:dev
        env:
          - name: STATE_DIR
            value: /data/state
          - name: OUT_DIR
            value: /data/digests
          - name: WINDOW_SECONDS
            value: "86400"
          # Set this, and let the pod be replaced, before deleting the vertex for good.
          - name: FLUSH_ON_STOP
            value: "false"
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
