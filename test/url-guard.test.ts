import { expect, test } from "vitest";
import { urlFault } from "../src/policy/url-guard.ts";

test.each(["https://mcp.example.com/mcp", "https://mcp.example.com:8443/a?b=c", "https://MCP.Example.com./"])(
  "%s may be reached",
  (url) => {
    expect(urlFault(url, false)).toBeUndefined();
  },
);

test.each([
  "http://127.0.0.1:3000/mcp",
  "http://localhost/mcp",
  "http://[::1]:80/",
  "https://127.1/",
  "http://0x7f.0.0.1/",
])("%s may be reached on a local run only", (url) => {
  expect([urlFault(url, true), urlFault(url, false)]).toEqual([undefined, expect.any(String)]);
});

test.each([
  "http://mcp.example.com/",
  "https://10.0.0.1/",
  "https://169.254.169.254/",
  "https://2852039166/",
  "https://[::ffff:10.0.0.1]/",
  "https://[fd00::1]/",
  "https://intranet/",
  "https://db.internal./",
  "https://printer.local/",
  "http://127.0.0.1.example.com/",
  "https://user:secret@mcp.example.com/",
  "file:///etc/passwd",
  "mcp.example.com",
])("%s may never be reached", (url) => {
  expect([urlFault(url, true), urlFault(url, false)]).toEqual([expect.any(String), expect.any(String)]);
});
