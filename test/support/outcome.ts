// An outcome is a raw agent's answer, an SDK client's result, or the error that an SDK client threw.

const parts = (outcome) => {
  if (outcome instanceof Error) return { error: outcome };
  return "messages" in outcome && "status" in outcome ? outcome : { result: outcome };
};

export function denialOf(outcome) {
  const { result, error } = parts(outcome);
  return (result?._meta ?? error?.data)?.["callgate/denial"];
}

export function succeeded(outcome) {
  const { result } = parts(outcome);
  return result !== undefined && result.isError !== true && denialOf(outcome) === undefined;
}

export function describeOutcome(outcome) {
  const { status, text, result, error } = parts(outcome);
  return (status ? `HTTP ${status} ${text}` : (error?.message ?? JSON.stringify(result))).slice(0, 2000);
}
