{{- if .Values.alerts.enabled }}
{{- $here := printf "job=\"kubechore\", namespace=%q" .Release.Namespace }}
{{- $chore := "{{ $labels.chore }}" -}}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "kubechore.metadata" (list . "kubechore") | nindent 2 }}
    {{- with .Values.alerts.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  groups:
    - name: kubechore
      rules:
        - alert: KubechoreNoLeader
          expr: absent(kubechore_leader{ {{- $here -}} } == 1)
          for: 5m
          labels: {severity: critical, namespace: {{ quote .Release.Namespace }}}
          annotations:
            summary: No replica leads, so no cron or watch chore runs.
        - alert: KubechoreRunsFailing
          expr: max by (namespace, chore) (kubechore_chore_failing{ {{- $here -}} }) > 0
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: The chore {{ $chore }} is failing. `kubechore status {{ $chore }}` says for what.
        - alert: KubechorePaused
          expr: max by (namespace, chore) (kubechore_chore_paused{ {{- $here -}} }) == 1
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: The chore {{ $chore }} is paused. `kubechore status {{ $chore }}` says by whom, and why.
        - alert: KubechorePlanWaiting
          expr: max by (namespace, chore) (kubechore_chore_pending_plans{ {{- $here -}} }) > 0
          for: 1h
          labels: {severity: info}
          annotations:
            summary: A plan of {{ $chore }} waits for approval. `kubechore status {{ $chore }}` names it.
        - alert: KubechoreLoadError
          expr: max by (namespace, chore) (kubechore_chore_load_error{ {{- $here -}} }) == 1
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: The files of {{ $chore }} don't load, so it runs its last good version or not at all.
        - alert: KubechoreTriggerWaiting
          expr: max by (namespace, chore, trigger) (kubechore_trigger_waiting{ {{- $here -}} }) == 1
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: A trigger of {{ $chore }} can't fire. `kubechore status {{ $chore }}` says why.
        - alert: KubechoreTriggerLoop
          expr: sum by (namespace, chore) (increase(kubechore_trigger_loops_total{ {{- $here -}} }[15m])) > 0
          labels: {severity: warning}
          annotations:
            summary: The chore {{ $chore }} is part of an endless loop of triggers, and has been slowed.
        - alert: KubechoreImpaired
          expr: max by (namespace, chore, reason) (kubechore_chore_impaired{ {{- $here -}} }) == 1
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: The chore {{ $chore }} is {{ "{{ $labels.reason }}" }}. `kubechore status {{ $chore }}` says why.
        - alert: KubechoreBacklog
          expr: max by (namespace, chore) (min_over_time(kubechore_queue_depth{ {{- $here -}} }[15m])) > 100
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: The chore {{ $chore }} isn't keeping up with its events.
{{- end }}
