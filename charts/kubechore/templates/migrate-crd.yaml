{{- if hasKey (include "kubechore.chores" . | fromJson) "migrate" }}
{{- $crd := .Files.Get "files/gardenerclusterkubeconfigs.yaml" | fromYaml }}
{{- /* Helm refuses to install over a CRD that is someone else's, and that one will do. */}}
{{- $live := lookup $crd.apiVersion $crd.kind "" $crd.metadata.name }}
{{- $owner := dig "metadata" "annotations" dict $live }}
{{- $ours := and (eq (get $owner "meta.helm.sh/release-name") .Release.Name) (eq (get $owner "meta.helm.sh/release-namespace") .Release.Namespace) }}
{{- if or (not $live) $ours }}
{{- /* Deleting the CRD would delete every migrated object. */}}
{{- merge $crd (dict "metadata" (dict "annotations" (dict "helm.sh/resource-policy" "keep"))) | toYaml }}
{{- end }}
{{- end }}
