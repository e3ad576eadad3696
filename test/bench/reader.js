// The least that any gate must do: read both messages, and be able to stop the call. It decides and records nothing.

const decoder = new TextDecoder();

async function eventsOf({ body }) {
  let text = "";
  for await (const chunk of body) text += decoder.decode(chunk);
  return text.slice(text.indexOf("{"));
}

async function relay(request, { UPSTREAM }) {
  const body = await request.text();
  JSON.parse(body);
  const controller = new AbortController();
  const timer = setTimeout(() => controller.abort(), 30_000);
  const headers = { "content-type": "application/json", accept: request.headers.get("accept") };
  const response = await fetch(UPSTREAM, { method: "POST", body, headers, signal: controller.signal });
  const isStream = response.headers.get("content-type") === "text/event-stream";
  const text = await (isStream ? eventsOf(response) : response.text());
  clearTimeout(timer);
  if (text) JSON.parse(text);
  return new Response(text, { status: response.status, headers: { "content-type": "application/json" } });
}

export default {
  fetch(request, env, ctx) {
    const answered = relay(request, env);
    ctx.waitUntil(answered);
    return answered;
  },
};
