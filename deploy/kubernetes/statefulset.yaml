apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: farpool
spec:
  serviceName: farpool
  replicas: 3 # client-config.yaml must list each one
  podManagementPolicy: Parallel # replicas are independent
  template:
    spec:
      # Must exceed FARPOOLD_GRACE by more than 3 s.
      terminationGracePeriodSeconds: 30
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 7477
        runAsGroup: 7477
        fsGroup: 7477
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: farpool
      containers:
        - name: farpoold
          image: farpool
          env:
            - name: FARPOOLD_KEYS
              value: /etc/farpool/keys
            - name: FARPOOLD_HTTP
              value: 0.0.0.0:7478
            - name: FARPOOLD_GRACE
              value: 25s
          ports:
            - name: farpool
              containerPort: 7477
            - name: http
              containerPort: 7478
          # Succeeds once recovery is complete. /healthz succeeds earlier, and /readyz would keep
          # restarting a replica whose store is full.
          startupProbe:
            exec:
              command: [farpool, ping]
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 150
          livenessProbe:
            httpGet:
              path: /healthz
              port: http
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet:
              path: /readyz
              port: http
            timeoutSeconds: 5
          resources:
            requests:
              cpu: "2"
              memory: 512Mi
            limits:
              cpu: "2" # the default pool gets one thread for each
              memory: 2Gi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: state
              mountPath: /var/lib/farpool
            - name: work
              mountPath: /var/lib/farpool-work
            - name: keys
              mountPath: /etc/farpool/keys
              readOnly: true
            - name: tmp
              mountPath: /tmp
      volumes:
        - name: keys
          secret:
            secretName: farpool-keys
            defaultMode: 0440
        - name: work
          emptyDir: {}
        - name: tmp
          emptyDir: {}
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            storage: 20Gi
