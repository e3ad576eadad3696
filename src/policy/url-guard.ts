const PRIVATE_SUFFIX = /(^|\.)(localhost|local|internal|lan|home\.arpa)$/;

export function isLoopback(hostname: string): boolean {
  return hostname === "localhost" || hostname === "[::1]" || /^127(\.\d+){3}$/.test(hostname);
}

/** The host as selectors name it: lower case, without a port or the root's dot. */
export function hostOf(url: string): string {
  return new URL(url).hostname.replace(/\.$/, "");
}

/**
 * Why Callgate will not send a request to this URL, or undefined if it will. A deployed gateway takes
 * public https names only. Workers cannot fetch a bare IP address, so all of those are refused, however spelled.
 */
export function urlFault(text: string, local: boolean): string | undefined {
  const url = URL.parse(text);
  if (!url || !["http:", "https:"].includes(url.protocol)) return "Give a whole URL that starts with https://.";
  if (url.username || url.password) return "Take the credentials out of the URL and put them in a secret.";
  const host = hostOf(text);
  if (local && isLoopback(host)) return undefined;
  if (!host.includes(".") || /^[\d.]+$|^\[/.test(host) || PRIVATE_SUFFIX.test(host)) {
    return "Use a public host name. IP addresses and private names cannot be reached.";
  }
  return url.protocol === "https:" ? undefined : "Use https. Plain http is for loopback addresses on a local run.";
}
