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
          # The second clause finds a series that began with a failure, which shows no increase.
          expr: |
            (
              sum by (namespace, chore) (increase(kubechore_runs_total{ {{- $here }}, status="failed"}[30m])) > 0
              or sum by (namespace, chore) (
                kubechore_runs_total{ {{- $here }}, status="failed"} > 0
                unless kubechore_runs_total{ {{- $here }}, status="failed"} offset 30m
              )
            )
            unless max by (namespace, chore) (kubechore_last_success_timestamp_seconds{ {{- $here -}} }) > time() - 1800
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: The chore {{ $chore }} has failed, with no success in 30 minutes.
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
