{{/* The enabled chores as JSON, by name: each bundled file with the values laid over it. */}}
{{- define "kubechore.chores" -}}
{{- $chores := dict }}
{{- range $name, $values := .Values.chores }}
  {{- if dig "enabled" true $values }}
    {{- $bundled := $.Files.Get (printf "files/schedules/%s.yaml" $name) }}
    {{- $chore := fromYaml $bundled }}
    {{- if eq $name "heartbeat" }}
      {{- $_ := set $chore.params "namespace" $.Release.Namespace }}
    {{- end }}
    {{- range $key, $value := omit $values "enabled" "source" "extraPermissions" }}
      {{- if has $key (list "params" "limits") }}
        {{- $merged := get $chore $key | default dict }}
        {{- range $inner, $setting := $value }}
          {{- if and $bundled (eq $key "params") }}
            {{- if not (hasKey $merged $inner) }}
              {{- fail (printf "the chore %s has no param %s: it has %s" $name $inner (keys $merged | sortAlpha | join ", ")) }}
            {{- end }}
            {{- $type := include "kubechore.type" (get $merged $inner) }}
            {{- if ne $type (include "kubechore.type" $setting) }}
              {{- fail (printf "the param %s of the chore %s must be %s, like its default" $inner $name $type) }}
            {{- end }}
          {{- end }}
          {{- $_ := set $merged $inner $setting }}
        {{- end }}
        {{- $value = $merged }}
      {{- end }}
      {{- $_ := set $chore $key $value }}
    {{- end }}
    {{- with $values.extraPermissions }}
      {{- $_ := set $chore "permissions" (concat ($chore.permissions | default list) .) }}
    {{- end }}
    {{- $_ := set $chores $name $chore }}
  {{- end }}
{{- end }}
{{- toJson $chores }}
{{- end }}

{{/* The files that the values ask for, as JSON, by name. */}}
{{- define "kubechore.files" -}}
{{- $files := deepCopy .Values.scripts }}
{{- range $name, $chore := include "kubechore.chores" . | fromJson }}
  {{- $script := $chore.script | default (printf "%s.rhai" $name) }}
  {{- $source := (get $.Values.chores $name).source | default (get $files $script) | default ($.Files.Get (print "files/scripts/" $script)) }}
  {{- if not $source }}
    {{- fail (printf "the chore %s has no script: it isn't a bundled chore, so set chores.%s.source" $name $name) }}
  {{- end }}
  {{- $_ := set $files $script $source }}
  {{- /* The libraries of a bundled NAME.rhai are NAME.*.rhai, which no chore's own script is called by default. */}}
  {{- if $.Files.Get (print "files/scripts/" $script) }}
    {{- range $path, $text := $.Files.Glob (printf "files/scripts/%s.*.rhai" (trimSuffix ".rhai" $script)) }}
      {{- $_ := set $files (base $path) (get $files (base $path) | default (toString $text)) }}
    {{- end }}
  {{- end }}
  {{- $_ := set $files (printf "%s.yaml" $name) (printf "%s\n" (toYaml $chore)) }}
{{- end }}
{{- toJson $files }}
{{- end }}

{{/* The chore files and scripts of the chores that the API server calls, as one text. */}}
{{- define "kubechore.webhookChores" -}}
{{- range $name, $chore := include "kubechore.chores" . | fromJson }}
  {{- $isCalled := false }}
  {{- range $chore.triggers }}{{ $isCalled = or $isCalled .validate .mutate .convert }}{{ end }}
  {{- if $isCalled }}
    {{- $stem := $chore.script | default $name | trimSuffix ".rhai" }}
    {{- list $name $chore | toJson }}
    {{- $files := include "kubechore.files" $ | fromJson }}
    {{- $scripts := quote $stem }}
    {{- /* Each round adds the scripts that those so far import. */}}
    {{- range until 5 }}
      {{- range $file, $text := $files }}
        {{- if and (hasSuffix ".rhai" $file) (contains (trimSuffix ".rhai" $file | quote) $scripts) }}
          {{- $scripts = print $scripts $text }}
          {{- $files = omit $files $file }}
        {{- end }}
      {{- end }}
    {{- end }}
    {{- $scripts }}
  {{- end }}
{{- end }}
{{- end }}

{{/* Not empty if the API server calls the daemon. */}}
{{- define "kubechore.hasWebhook" -}}
{{- if .Values.webhook.always }}yes{{ end }}
{{- range $chore := include "kubechore.chores" . | fromJson }}
  {{- range $chore.triggers }}
    {{- if or .validate .mutate .convert }}yes{{ end }}
  {{- end }}
{{- end }}
{{- end }}

{{/* Not empty if hooks have a port of their own. */}}
{{- define "kubechore.hasHooks" -}}
{{- if dig "hooks" "always" false .Values.AsMap }}yes{{ end }}
{{- range $chore := include "kubechore.chores" . | fromJson }}
  {{- range $chore.triggers }}
    {{- if .hook }}yes{{ end }}
  {{- end }}
{{- end }}
{{- end }}

{{/*
A value of a chore file with its ${params.X} filled in, as a JSON list of texts. Takes (list VALUE PARAMS).
As in the daemon, a list param is spliced in, and text that is built on an empty param is empty.
*/}}
{{- define "kubechore.expand" -}}
{{- $value := index . 0 }}
{{- $params := index . 1 | default dict }}
{{- $texts := list }}
{{- range $item := kindIs "slice" $value | ternary $value (list $value) }}
  {{- $text := include "kubechore.text" $item }}
  {{- $parts := list $text }}
  {{- range $reference := regexFindAll `\$\{[^}]*\}` $text -1 }}
    {{- $name := $reference | trimPrefix "${" | trimSuffix "}" | trim | trimPrefix "params." }}
    {{- if not (hasKey $params $name) }}
      {{- fail (printf "%s names no param of its chore" $reference) }}
    {{- end }}
    {{- $param := get $params $name }}
    {{- if kindIs "slice" $param }}
      {{- if ne $reference $text }}
        {{- fail (printf "the param %s is a list, so it can't be part of a text" $name) }}
      {{- end }}
      {{- $parts = list }}
      {{- range $param }}
        {{- $parts = append $parts (include "kubechore.text" .) }}
      {{- end }}
    {{- else }}
      {{- $filling := include "kubechore.text" $param }}
      {{- $parts = list (trim $filling | empty | ternary "" (first $parts | replace $reference $filling)) }}
    {{- end }}
  {{- end }}
  {{- $texts = concat $texts $parts }}
{{- end }}
{{- toJson ($texts | default list) }}
{{- end }}

{{- define "kubechore.type" -}}
{{- $types := dict "\"" "text" "[" "a list" "{" "a map" "t" "true or false" "f" "true or false" "n" "empty" }}
{{- get $types (toJson . | trunc 1) | default "a number" }}
{{- end }}

{{/* toString would write a large number with an exponent. */}}
{{- define "kubechore.text" -}}
{{- if kindIs "string" . }}{{ . }}{{ else if not (kindIs "invalid" .) }}{{ toJson . }}{{ end }}
{{- end }}

{{/*
The MiB that all runs may hold together. One run can have three quarters of it, so a chore at the ceiling fits.
*/}}
{{- define "kubechore.runMemory" -}}
{{- $ceiling := include "kubechore.mebibytes" (dig "maxLimits" "memory" "256Mi" .Values.config) | int }}
{{- $runs := max 128 (div (mul 3 $ceiling) 2) }}
{{- $limit := include "kubechore.text" (dig "limits" "memory" "" .Values.resources) }}
{{- $given := 0 }}
{{- if regexMatch `^[0-9.]+(|k|M|G|Ki|Mi|Gi)$` $limit }}{{ $given = include "kubechore.mebibytes" $limit | int }}{{ end }}
{{- if .Values.runMemory }}
  {{- $runs = include "kubechore.mebibytes" .Values.runMemory | int }}
  {{- if and $given (ge $runs $given) }}
    {{- fail (printf "runMemory must be below resources.limits.memory, which is %s: lower the one or raise the other" $limit) }}
  {{- end }}
{{- else if $given }}
  {{- $runs = max 8 (min (div (mul 3 $given) 4) (max $runs (div (sub $given 256) 2))) }}
{{- end }}
{{- $runs }}
{{- end }}

{{/*
The memory that the container may need. Runs count twice, because a run is stopped only after the allocation that
takes it past its limit. The rest is for the daemon and its caches.
*/}}
{{- define "kubechore.memory" -}}
{{- add 256 (mul 2 (include "kubechore.runMemory" .)) }}Mi
{{- end }}

{{- define "kubechore.mebibytes" -}}
{{- $text := include "kubechore.text" . }}
{{- $number := regexFind `^[0-9.]+` $text }}
{{- $unit := get (dict "" 1 "k" 1e3 "M" 1e6 "G" 1e9 "Ki" 1024 "Mi" 1048576 "Gi" 1073741824) (trimPrefix $number $text) }}
{{- if not (and $number $unit) }}
  {{- fail (printf "%q is not an amount of memory, such as 64Mi" $text) }}
{{- end }}
{{- divf (mulf $number $unit) 1048576 | ceil | int }}
{{- end }}
