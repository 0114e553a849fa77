-- Argo CD's health check for claims. Without one it calls a claim healthy as soon as it exists.
-- It uses none of Lua's libraries, which Argo CD leaves closed.

-- The health of a claim that is neither Ready nor Stalled, by the reason of its Ready condition.
-- A claim that waits for a person is Suspended, and one whose failure is being retried is Degraded.
-- Any other reason means Progressing.
local by_reason = {
  AwaitingApproval = "Suspended",
  Paused = "Suspended",
  ResourcesVanished = "Suspended",
  WaitingForMove = "Suspended",
  CannotDestroy = "Degraded",
  NoProgress = "Degraded",
  ReadMissing = "Degraded",
  SourceFailed = "Degraded",
  StageFailed = "Degraded",
  StateLocked = "Degraded",
  StateMissing = "Degraded",
  WriteRefused = "Degraded",
}

local status = obj.status or {}
local conditions = {}
for _, condition in ipairs(status.conditions or {}) do
  conditions[condition.type] = condition
end
local ready, stalled = conditions.Ready, conditions.Stalled

if ready == nil or status.observedGeneration ~= obj.metadata.generation then
  return { status = "Progressing", message = "Waiting for claimform" }
end
if stalled ~= nil and stalled.status == "True" then
  return { status = "Degraded", message = stalled.message }
end
if ready.status == "True" then
  return { status = "Healthy", message = ready.message }
end
return { status = by_reason[ready.reason] or "Progressing", message = ready.message }
