# An older kustomize does not know this reference, and a binding to no policy is ignored in silence.
nameReference:
  - kind: ValidatingAdmissionPolicy
    fieldSpecs:
      - kind: ValidatingAdmissionPolicyBinding
        path: spec/policyName
