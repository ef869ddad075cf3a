{{- $webhook := include "kubechore.hasWebhook" . }}
{{- $hooks := include "kubechore.hasHooks" . }}
{{- $scheme := empty .Values.tls.secret | ternary "http" "https" }}
{{- /* The Secrets that flags refer to, by their folder. */}}
{{- $mounted := dict }}
{{- with .Values.auth.tokenSecret }}{{ $_ := set $mounted "token" . }}{{ end }}
{{- with .Values.tls.secret }}{{ $_ := set $mounted "tls" . }}{{ end }}
{{- with and $webhook .Values.webhook.certSecret }}{{ $_ := set $mounted "webhook" . }}{{ end -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "kubechore.metadata" (list . "kubechore") | nindent 2 }}
    app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
spec:
  {{- /* Daemons in dry run hold no election, so two would each plan everything. */}}
  replicas: {{ .Values.dryRun | ternary (min 1 .Values.replicas) .Values.replicas }}
  {{- if $webhook }}
  # The Service needs a moment to lead to a Pod that has turned ready, and `helm --wait` should wait for that too.
  minReadySeconds: 2
  {{- end }}
  strategy:
    # A webhook that fails closed must have a replica at all times.
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      {{- include "kubechore.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "kubechore.selector" . | fromYaml) (include "kubechore.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      annotations:
        {{- /* The config is read once. Chores are followed, but only a rollout makes Helm wait until a webhook is in force. */}}
        {{- $checksums := dict "checksum/config" (toJson .Values.config | sha256sum) }}
        {{- with include "kubechore.webhookChores" . }}{{ $_ := set $checksums "checksum/webhooks" (sha256sum .) }}{{ end }}
        {{- merge $checksums .Values.podAnnotations | toYaml | nindent 8 }}
    spec:
      serviceAccountName: kubechore
      # The preStop sleep, the daemon's grace period of 25s, and time to hand over the Lease.
      terminationGracePeriodSeconds: 40
      {{- include "kubechore.pod" . | nindent 6 }}
      topologySpreadConstraints:
        {{- with .Values.topologySpreadConstraints }}
        {{- toYaml . | nindent 8 }}
        {{- else }}
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "kubechore.selector" $ | nindent 14 }}
        {{- end }}
        {{- end }}
      containers:
        - name: kubechore
          {{- include "kubechore.container" . | nindent 10 }}
          args:
            - serve
            - --namespace={{ .Release.Namespace }}
            - --config=/etc/kubechore/config.yaml
            - --config-maps=kubechore.dev/chores=true
            - --leader-elect
            - --identity=$(POD_NAME)
            - --listen={{ .Values.listenAddress }}:8080
            - --tunnel-listen=127.0.0.1:8444
            - --advertise-url={{ $scheme }}://$(POD_IP):8080
            - --workers={{ .Values.workers }}
            - --run-memory={{ include "kubechore.runMemory" . }}Mi
            - --log-format={{ .Values.logFormat }}
            {{- if .Values.dryRun }}
            - --dry-run
            {{- end }}
            {{- if .Values.auth.kubernetes }}
            - --kubernetes-auth
            {{- range .Values.auth.audiences }}
            - {{ print "--token-audience=" . | quote }}
            {{- end }}
            {{- end }}
            {{- if $mounted.token }}
            - --token-file=/etc/kubechore/token/token
            {{- end }}
            {{- if $mounted.tls }}
            - --tls-cert=/etc/kubechore/tls/tls.crt
            - --tls-key=/etc/kubechore/tls/tls.key
            {{- if .Values.tls.hasCa }}
            - --tls-ca=/etc/kubechore/tls/ca.crt
            {{- end }}
            {{- end }}
            {{- if $hooks }}
            - --hooks-listen={{ .Values.listenAddress }}:8081
            {{- end }}
            {{- if $webhook }}
            - --webhook-listen={{ .Values.listenAddress }}:9443
            - {{ empty .Values.webhook.url | ternary "--webhook-service=kubechore" (print "--webhook-url=" .Values.webhook.url) | quote }}
            {{- if $mounted.webhook }}
            - --webhook-cert-dir=/etc/kubechore/webhook
            {{- end }}
            {{- end }}
            {{- range concat .Values.secrets (values $mounted) | uniq | sortAlpha }}
            - {{ print "--protect-secret=" . | quote }}
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: api, containerPort: 8080}
            # Only a port-forward reaches it.
            - {name: tunnel, containerPort: 8444}
            {{- if $hooks }}
            - {name: hooks, containerPort: 8081}
            {{- end }}
            {{- if $webhook }}
            - {name: webhook, containerPort: 9443}
            {{- end }}
          startupProbe:
            httpGet: {path: /healthz, port: api, scheme: {{ upper $scheme }}}
            periodSeconds: 1
            failureThreshold: 120
          livenessProbe:
            httpGet: {path: /healthz, port: api, scheme: {{ upper $scheme }}}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: api, scheme: {{ upper $scheme }}}
            periodSeconds: 2
            failureThreshold: 7
            timeoutSeconds: 3
          lifecycle:
            # The Service must stop sending requests before the listeners close.
            preStop: {sleep: {seconds: 5}}
          resources:
            {{- merge (deepCopy .Values.resources) (dict "limits" (dict "memory" (include "kubechore.memory" .))) | toYaml | nindent 12 }}
          volumeMounts:
            {{- include "kubechore.configMounts" . | nindent 12 }}
            {{- range $folder, $_ := $mounted }}
            - {name: {{ $folder }}, mountPath: /etc/kubechore/{{ $folder }}, readOnly: true}
            {{- end }}
      volumes:
        {{- include "kubechore.configVolumes" (list . "kubechore-config") | nindent 8 }}
        {{- range $folder, $secret := $mounted }}
        - {name: {{ $folder }}, secret: {secretName: {{ quote $secret }}}}
        {{- end }}
