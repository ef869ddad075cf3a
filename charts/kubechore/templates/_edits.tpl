{{/*
Merges the chart's files with the live ConfigMap. An annotation holds a hash of each file as the chart last gave it,
so a file that differs from its hash has been edited, added or removed by hand, and stays as it is.

The JSON result has `data`, `binaryData`, the next `hashes`, `notes` by file, and `contested`:
whether a field has to change that another field manager owns, which server-side apply would refuse.
*/}}
{{- define "kubechore.merged" -}}
{{- $wanted := include "kubechore.files" . | fromJson }}
{{- $object := lookup "v1" "ConfigMap" .Release.Namespace "kubechore-chores" }}
{{- $live := $object.data | default dict }}
{{- $record := dig "metadata" "annotations" "kubechore.dev/chart-files" "{}" $object }}
{{- $given := (fromJson $record).sha256 | default dict }}
{{- /* Not a value, which later upgrades would reuse. Making the ConfigMap anew takes the annotation away. */}}
{{- $discard := dig "metadata" "annotations" "kubechore.dev/discard-edits" "" $object | nospace }}
{{- $data := dict }}
{{- $hashes := dict }}
{{- $notes := dict }}
{{- range $file := keys $wanted $live | uniq }}
  {{- $liveHash := hasKey $live $file | ternary (get $live $file | sha256sum) "" }}
  {{- $wantedHash := hasKey $wanted $file | ternary (get $wanted $file | sha256sum) "" }}
  {{- $givenHash := get $given $file }}
  {{- with $wantedHash }}{{ $_ := set $hashes $file . }}{{ end }}
  {{- $source := $live }}
  {{- if has $liveHash (list $givenHash $wantedHash) }}
    {{- $source = $wanted }}
  {{- else if has $file (splitList "," $discard) }}
    {{- $source = $wanted }}
    {{- $_ := set $notes $file "your edit was discarded, as you asked" }}
  {{- else if and $givenHash (not $wantedHash) (hasSuffix ".yaml" $file) }}
    {{- /* A chore that was turned off must stop, but the edit needn't be lost. */}}
    {{- $source = $wanted }}
    {{- $_ := set $data (print $file ".off") (get $live $file) }}
    {{- $_ := set $notes $file (printf "the chore is off now, and your edit is saved as %s.off" $file) }}
  {{- else if eq $givenHash $wantedHash }}
    {{- $_ := set $notes $file (empty $liveHash | ternary "stays removed" "kept") }}
  {{- else }}
    {{- $_ := set $notes $file "kept, so THE CHART'S CHANGE TO THIS FILE WAS NOT APPLIED" }}
  {{- end }}
  {{- if and (hasKey $source $file) (not (hasKey $data $file)) }}
    {{- $_ := set $data $file (get $source $file) }}
  {{- end }}
{{- end }}
{{- $hashes = dict "format" 1 "sha256" $hashes | toJson }}

{{- $contested := ne $discard "" }}
{{- range $manager := dig "metadata" "managedFields" list $object }}
  {{- if ne .manager "helm" }}
    {{- range $file, $text := $live }}
      {{- $changes := or (not (hasKey $data $file)) (ne $text (get $data $file)) }}
      {{- $contested = or $contested (and $changes (hasKey (dig "fieldsV1" "f:data" dict $manager) (print "f:" $file))) }}
    {{- end }}
    {{- $ownsRecord := hasKey (dig "fieldsV1" "f:metadata" "f:annotations" dict $manager) "f:kubechore.dev/chart-files" }}
    {{- $contested = or $contested (and $ownsRecord (ne $record $hashes)) }}
  {{- end }}
{{- end }}
{{- dict "data" $data "binaryData" $object.binaryData "hashes" $hashes "notes" $notes "contested" $contested | toJson }}
{{- end }}

{{/* Takes (list $ MERGED NAME ANNOTATIONS). */}}
{{- define "kubechore.choresConfigMap" -}}
{{- $merged := index . 1 -}}
apiVersion: v1
metadata:
  {{- include "kubechore.metadata" (list (index . 0) (index . 2)) | nindent 2 }}
    kubechore.dev/chores: "true"
  annotations:
    {{- set (index . 3) "kubechore.dev/chart-files" $merged.hashes | toYaml | nindent 4 }}
{{- with $merged.binaryData }}
binaryData: {{ toJson . }}
{{- end }}
{{/* Helm trims a document, so `kind` comes last: a script at the end would lose its final newline. */ -}}
{{ dict "data" $merged.data "kind" "ConfigMap" | toYaml }}
{{- end }}
