/** A gateway's origin and a credential for it. */
export type Access = { url: string; token: string };

export function send({ url, token }: Access, method: string, path: string, body?: object): Promise<Response> {
  return fetch(url + path, {
    method,
    headers: { authorization: `Bearer ${token}`, "content-type": "application/json" },
    body: JSON.stringify(body),
  });
}

/** The body of a successful answer. Any other becomes an error that carries the gateway's explanation. */
export async function read<T>(answer: Response | Promise<Response>): Promise<T> {
  const response = await answer;
  if (!response.ok) throw new Error(`${response.url} answered ${response.status}: ${await response.text()}`);
  return (await response.json()) as T;
}
