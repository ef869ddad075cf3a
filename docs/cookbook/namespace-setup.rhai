fn part(kind, name, fields) { #{ kind: kind, metadata: #{ name: name, namespace: event.name } } + fields }

let team = event.object.label("example.com/team");
if team == "" { throw "set the label example.com/team to the name of the team's group"; }

let rbac = "rbac.authorization.k8s.io";
let hard = #{ "requests.cpu": params.cpu, "requests.memory": params.memory, pods: params.pods };
let from_here = #{ from: [#{ podSelector: #{} }] };
children([
    part("ResourceQuota", "team", #{ spec: #{ hard: hard } }),
    part("NetworkPolicy", "team", #{ spec: #{ podSelector: #{}, policyTypes: ["Ingress"], ingress: [from_here] } }),
    // A binding's role can't be changed, so another role gets another name.
    part("RoleBinding", `team-${params.role}`, #{
        roleRef: #{ apiGroup: rbac, kind: "ClusterRole", name: params.role },
        subjects: [#{ apiGroup: rbac, kind: "Group", name: team }],
    }),
]).len()
