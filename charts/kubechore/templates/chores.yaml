{{- $merged := include "kubechore.merged" . | fromJson -}}
{{ include "kubechore.choresConfigMap" (list . $merged "kubechore-chores" dict) }}
{{- if $merged.contested }}
{{- /*
Only making the ConfigMap anew takes a field back from its manager without --force-conflicts.
A copy holds the files meanwhile, so the daemon never sees them go.
*/}}
{{- $copy := dict "helm.sh/hook" "pre-upgrade" "helm.sh/hook-weight" "0" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
{{- $anew := dict "helm.sh/hook" "pre-upgrade" "helm.sh/hook-weight" "1" "helm.sh/hook-delete-policy" "before-hook-creation" }}
{{- $_ := set $anew "meta.helm.sh/release-name" .Release.Name }}
{{- $_ := set $anew "meta.helm.sh/release-namespace" .Release.Namespace }}
---
{{ include "kubechore.choresConfigMap" (list . $merged "kubechore-backup" $copy) }}
---
{{ include "kubechore.choresConfigMap" (list . $merged "kubechore-chores" $anew) }}
{{- end }}
