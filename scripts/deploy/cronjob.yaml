# The image is yours: nightwheel, git, your compilers, and the config in /srv/nightly with work_dir = "/work".
# Every step runs in this one pod, which has no engine for `container`. The claim keeps mirrors and CACHE_DIR between nights.
# Unless the kubelet has singleProcessOOMKill, one compiler that runs out of memory ends the pod, so request enough.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: nightwheel
spec:
  schedule: "0 2 * * *"
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      # A second try does only what is missing.
      backoffLimit: 1
      template:
        spec:
          restartPolicy: Never
          terminationGracePeriodSeconds: 300
          automountServiceAccountToken: false
          # Gives the pod a first process that reaps what builds leave behind.
          shareProcessNamespace: true
          securityContext: { runAsNonRoot: true, runAsUser: 1000, fsGroup: 1000 }
          containers:
            - name: publish
              image: registry.example.org/nightly-builder
              command: [nightwheel, --config, /srv/nightly/publish.toml, publish]
              envFrom:
                - secretRef: { name: nightwheel }
              securityContext:
                allowPrivilegeEscalation: false
                capabilities: { drop: [ALL] }
              resources:
                requests: { cpu: "8", memory: 32Gi }
              volumeMounts:
                - { name: work, mountPath: /work }
          volumes:
            - { name: work, persistentVolumeClaim: { claimName: nightwheel-work } }
