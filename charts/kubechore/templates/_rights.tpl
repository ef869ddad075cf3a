{{/* From the permissions of chores to RBAC. `kubechore rbac` does the same, and a test holds the two equal. */}}

{{/*
The grants of all enabled chores and of `adhoc` as a JSON list, with what their triggers imply.
Each has one `resource`, its `cluster`, `verbs`, `namespaces` and `names` ("" for all), `finalizer`, and the `account` that
needs it ("" for the daemon's).
*/}}
{{- define "kubechore.grants" -}}
{{- $chores := include "kubechore.chores" . | fromJson }}
{{- $_ := set $chores "config.adhoc" (.Values.config.adhoc | default dict) }}
{{- $_ := set $chores "rbac.extraPermissions" (dict "permissions" .Values.rbac.extraPermissions) }}
{{- $grants := list }}
{{- range $name, $chore := $chores }}
  {{- $declared := list }}
  {{- range $chore.permissions }}
    {{- if not (hasKey . "url") }}
      {{- $declared = append $declared . }}
      {{- include "kubechore.refuseKeys" (list $name (omit . "resource" "verbs" "namespaces" "names" "cluster")) }}
    {{- end }}
  {{- end }}
  {{- range $trigger := $chore.triggers }}
    {{- if hasKey . "watch" }}
      {{- include "kubechore.refuseKeys" (list $name (omit . "watch" "name" "cluster" "namespace" "labelSelector" "fieldSelector" "events" "resync" "coalesce" "ownWrites" "metadataOnly" "finalizer" "namespaceSelector" "keep" "index" "owns")) }}
      {{- $flag := include "kubechore.expand" (list .finalizer $chore.params) | fromJsonArray | join "" | lower }}
      {{- $finalizer := has $flag (list "true" "yes" "on") }}
      {{- $verbs := concat (list "get" "list" "watch") ($finalizer | ternary (list "patch") list) }}
      {{- $grant := dict "resource" .watch "cluster" .cluster "verbs" $verbs "finalizer" $finalizer }}
      {{- if hasKey . "namespace" }}{{ $_ := set $grant "namespaces" .namespace }}{{ end }}
      {{- $declared = append $declared $grant }}
      {{- if .owns }}
        {{- $children := dict "resource" .owns "verbs" (list "get" "list" "watch") }}
        {{- $declared = append $declared (merge $children (pick $grant "cluster" "namespaces")) }}
      {{- end }}
      {{- if include "kubechore.expand" (list .namespaceSelector $chore.params) | fromJsonArray | join "" | trim }}
        {{- $declared = append $declared (dict "resource" "namespaces" "cluster" .cluster "verbs" (list "list" "watch")) }}
      {{- end }}
    {{- end }}
    {{- if hasKey . "convert" }}
      {{- $definitions := "customresourcedefinitions.apiextensions.k8s.io" }}
      {{- $declared = append $declared (dict "resource" $definitions "verbs" (list "get" "patch") "names" .convert "isDaemons" true) }}
    {{- end }}
  {{- end }}
  {{- range $grant := $declared }}
    {{- $cluster := include "kubechore.expand" (list .cluster $chore.params) | fromJsonArray | join "" }}
    {{- $filled := dict "cluster" $cluster "finalizer" .finalizer "namespaces" (list "") "names" (list "") }}
    {{- $_ := set $filled "account" (.isDaemons | empty | ternary $chore.serviceAccount "" | default "") }}
    {{- range $key := list "resource" "verbs" "namespaces" "names" }}
      {{- if or (hasKey $grant $key) (not (hasKey $filled $key)) }}
        {{- $texts := include "kubechore.expand" (list (index $grant $key) $chore.params) | fromJsonArray }}
        {{- if has "" $texts }}
          {{- fail (printf "%s: `%s` is empty, or built on a param that is" $name $key) }}
        {{- end }}
        {{- $_ := set $filled $key $texts }}
      {{- end }}
    {{- end }}
    {{- range $filled.resource }}
      {{- $grants = append $grants (set (omit $filled "resource") "resource" .) }}
    {{- end }}
  {{- end }}
{{- end }}
{{- toJson $grants }}
{{- end }}

{{/* A misspelled `namespaces` must not become a ClusterRole. Takes (list CHORE UNKNOWN_KEYS). */}}
{{- define "kubechore.refuseKeys" -}}
{{- range $key, $_ := index . 1 }}
  {{- fail (printf "%s: unknown key `%s` in a permission or a watch" (index $ 0) $key) }}
{{- end }}
{{- end }}

{{/* What the daemon itself needs, in the form of `kubechore.grants`. */}}
{{- define "kubechore.daemonGrants" -}}
{{- $home := list .Release.Namespace }}
{{- $all := list "" }}
{{- $rows := list
  (list "configmaps" (list "get" "list" "watch" "create" "update" "patch" "delete") $home $all)
  (list "events" (list "create") $home $all)
  (list "leases.coordination.k8s.io" (list "get" "create" "update") $home (list "kubechore-leader"))
}}
{{- if .Values.auth.kubernetes }}
  {{- $rows = append $rows (list "tokenreviews.authentication.k8s.io" (list "create") $all $all) }}
  {{- $rows = append $rows (list "subjectaccessreviews.authorization.k8s.io" (list "create") $all $all) }}
  {{- /* The client CAs, in kube-system. Granted by name, since not every installer may make a binding there. */}}
  {{- $rows = append $rows (list "configmaps" (list "get") $all (list "extension-apiserver-authentication")) }}
{{- end }}
{{- if kindIs "map" .Values.config.tenants }}
  {{- $rows = append $rows (list "namespaces" (list "list" "watch") $all $all) }}
{{- end }}
{{- $accounts := .Values.config.serviceAccounts | default list }}
{{- range $name, $chore := include "kubechore.chores" . | fromJson }}
  {{- with $chore.serviceAccount }}
    {{- if and (hasKey $.Values.config "serviceAccounts") (not (has . $accounts)) }}
      {{- fail (printf "%s: %s is not among config.serviceAccounts" $name .) }}
    {{- end }}
    {{- $accounts = append $accounts . }}
  {{- end }}
{{- end }}
{{- range $accounts }}
  {{- $rows = append $rows (list "serviceaccounts" (list "impersonate") (list (dir .)) (list (base .))) }}
{{- end }}
{{- if dig "journal" "secrets" false .Values.config }}
  {{- $rows = append $rows (list "secrets" (list "list" "create" "delete") $home $all) }}
{{- end }}
{{- if include "kubechore.hasWebhook" . }}
  {{- range list "mutating" "validating" }}
    {{- $resource := print . "webhookconfigurations.admissionregistration.k8s.io" }}
    {{- $rows = append $rows (list $resource (list "get" "update") $all (list (print "kubechore-" $.Release.Namespace))) }}
  {{- end }}
  {{- if not .Values.webhook.certSecret }}
    {{- $rows = append $rows (list "secrets" (list "get" "update") $home (list "kubechore-webhook-tls")) }}
  {{- end }}
{{- end }}
{{- $grants := list }}
{{- range $rows }}
  {{- $grants = append $grants (dict "resource" (index . 0) "verbs" (index . 1) "namespaces" (index . 2) "names" (index . 3) "isDaemons" true) }}
{{- end }}
{{- toJson $grants }}
{{- end }}

{{/* What the daemon needs in the namespaces of tenants. */}}
{{- define "kubechore.tenantGrants" -}}
{{- $homes := .Values.tenantNamespaces }}
{{- if not (kindIs "map" .Values.config.tenants) }}{{ fail "tenantNamespaces needs config.tenants" }}{{ end }}
{{- if has .Release.Namespace $homes }}{{ fail "the release's own namespace can't be among tenantNamespaces" }}{{ end }}
{{- $account := .Values.config.tenants.serviceAccount | default "kubechore" }}
{{- list
  (dict "resource" "configmaps" "verbs" (list "list" "watch") "namespaces" $homes "names" (list ""))
  (dict "resource" "events" "verbs" (list "create") "namespaces" $homes "names" (list ""))
  (dict "resource" "serviceaccounts" "verbs" (list "impersonate") "namespaces" $homes "names" (list $account) "isDaemons" true)
  | toJson }}
{{- end }}

{{/* The rules for a list of grants on this cluster, as JSON: by namespace ("" for all), then by a key that sorts them. */}}
{{- define "kubechore.rights" -}}
{{- $scopes := dict }}
{{- range $grant := . }}
  {{- if not (regexMatch `^[a-z0-9][-a-z0-9.]*(/[-a-z0-9]+)?$` .resource) }}
    {{- fail (printf "%q is not a resource: write plural[.version][.group][/subresource]" .resource) }}
  {{- end }}
  {{- $subresource := regexFind `/.*` .resource }}
  {{- $parts := trimSuffix $subresource .resource | splitList "." }}
  {{- $group := regexReplaceAll `^v[0-9]+((alpha|beta)[0-9]+)?(\.|$)` (rest $parts | join ".") "" }}
  {{- $resource := print (first $parts) $subresource }}
  {{- range $verb := and .names (not .cluster) | empty | ternary list .verbs }}
    {{- $verb = lower $verb }}
    {{- if not (or $grant.isDaemons (has $verb (list "get" "list" "watch" "create" "update" "patch" "delete"))) }}
      {{- fail (printf "%q is not a verb: use get, list, watch, create, update, patch or delete" $verb) }}
    {{- end }}
    {{- /* RBAC knows no globs, and these requests carry no name. The daemon alone holds them to `names`. */}}
    {{- $nameless := or (has $verb (list "list" "watch")) (and (eq $verb "create") (not $subresource)) }}
    {{- $names := or $nameless (regexMatch `[*?]` (join "" $grant.names)) | ternary (list "") $grant.names }}
    {{- range $namespace := $grant.namespaces }}
      {{- $rules := get $scopes $namespace | default dict }}
      {{- range $name := $names }}
        {{- $key := list $group $resource $name | join " " }}
        {{- $rule := get $rules $key | default (dict "apiGroups" (list $group) "resources" (list $resource) "verbs" list) }}
        {{- if $name }}{{ $_ := set $rule "resourceNames" (list $name) }}{{ end }}
        {{- $_ := set $rules $key (set $rule "verbs" (append $rule.verbs $verb | uniq | sortAlpha)) }}
      {{- end }}
      {{- $_ := set $scopes $namespace $rules }}
    {{- end }}
  {{- end }}
{{- end }}
{{- toJson $scopes }}
{{- end }}

{{/* A Role or ClusterRole and its binding for each scope of `grants`. Takes `root`, `name`, `account` and `annotations` too. */}}
{{- define "kubechore.roles" -}}
{{- range $namespace, $rules := include "kubechore.rights" .grants | fromJson }}
{{- $kind := empty $namespace | ternary "ClusterRole" "Role" }}
{{- $metadata := dict "name" $.name "labels" (include "kubechore.labels" $.root | fromYaml) }}
{{- with $namespace }}{{ $_ := set $metadata "namespace" . }}{{ end }}
{{- with $.annotations }}{{ $_ := set $metadata "annotations" . }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  {{- toYaml $metadata | nindent 2 }}
rules:
  {{- range $rules }}
  - {{ toJson . }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  {{- toYaml $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ quote $.name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $.account }}, namespace: {{ quote $.root.Release.Namespace }}}
{{- end }}
{{- end }}
