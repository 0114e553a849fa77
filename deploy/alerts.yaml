# Example Prometheus rules. For the Prometheus Operator, put `groups` under a PrometheusRule's `spec`.
groups:
  - name: claimform
    rules:
      - alert: ClaimformHasNoLeader
        expr: absent(claimform_leader == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica of claimform is serving claims.
          description: Nothing is destroyed, but no claim changes. See /readyz and the controller's log.
      - alert: ClaimformCrdMissing
        expr: max by (kind) (claimform_crd_missing) == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The cluster has no CRD for {{ $labels.kind }}.
          description: /readyz says what to install.
      - alert: ClaimformCompositionNotServed
        expr: max by (composition) (claimform_composition_ready) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The Composition {{ $labels.composition }} is not served.
          description: kubectl describe composition {{ $labels.composition }}
      - alert: ClaimformRolloutHalted
        expr: max by (composition) (claimform_rollout_halted) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The rollout of {{ $labels.composition }} has halted.
          description: Mend the claims that failed, or revert the Composition.
      - alert: ClaimformClaimsFailing
        expr: sum by (composition) (claimform_claims{phase=~"Failing|Stalled"}) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} claims of {{ $labels.composition }} are failing."
          description: claimform status -A
      - alert: ClaimformApprovalsWaiting
        expr: sum by (composition) (claimform_waiting_approvals) > 0
        for: 4h
        labels: {severity: info}
        annotations:
          summary: "{{ $value }} plans of {{ $labels.composition }} wait for approval."
          description: claimform status -A
      - alert: ClaimformRecordsOrphaned
        expr: sum by (composition) (claimform_orphaned_records) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Infrastructure of {{ $labels.composition }} is running with no claim.
          description: kubectl get claimrecords --field-selector spec.standing=Orphaned
      - alert: ClaimformReconcileErrors
        expr: sum by (kind) (rate(claimform_reconcile_errors_total[10m])) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Reconciles of {{ $labels.kind }} keep failing.
          description: See the controller's log, and the API server's health.
      - alert: ClaimformWritesUndone
        expr: sum by (object) (increase(claimform_writes_total{result="put_off"}[10m])) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Something keeps undoing claimform's writes to a {{ $labels.object }}.
          description: The controller's log names the object.
      - alert: ClaimformWatchFailing
        expr: sum by (kind) (increase(claimform_watch_errors_total[5m])) > 0
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: claimform cannot watch {{ $labels.kind }}, and may be missing changes.
          description: See the controller's log. Its role may have lost a right.
