# Writes messages to a file, and streams them to browsers. The stream has no authentication, so it
# listens on loopback. To watch it, run `kubectl port-forward POD 8080` and open http://localhost:8080/.
# It needs the claims in claim.yaml and ../dead-letters/claim.yaml.
apiVersion: numaflow.numaproj.io/v1alpha1
kind: MonoVertex
metadata:
  name: example-live
spec:
  # A browser sees only the messages of the replica that it is connected to.
  scale:
    min: 1
    max: 1
  # Lets the sinks' user write to the volumes.
  securityContext:
    fsGroup: 65532
  volumes:
    - name: data
      persistentVolumeClaim:
        claimName: example-live
    - name: dead-letters
      persistentVolumeClaim:
        claimName: dead-letters
  source:
    http:
      service: true
  sink:
    udsink:
      container:
        image: example-live:dev
        env:
          - name: LISTEN
            value: 127.0.0.1:8080
          - name: OUT_DIR
            value: /data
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
