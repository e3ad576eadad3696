import { expect, test } from "vitest";
import { personIn } from "../../src/identity/claims.ts";

const email = "alice@example.com";
const google = { iss: "https://accounts.google.com", email, email_verified: true };
const entra = { tid: "9f1c", oid: "77aa", email };

test.for([
  ["a Workspace account", { ...google, hd: "example.com" }, true],
  ["a Gmail account", { ...google, email: "alice@gmail.com" }, true],
  ["a personal Google account under a company's address", google, false],
  ["an Entra account whose domain is verified", { ...entra, xms_edov: true }, true],
  ["any other Entra account", entra, false],
  ["an account that the provider has verified", { email, email_verified: "true" }, true],
  ["an account that it has not", { email, email_verified: false }, false],
] as const)("whether the email address of %s stands for its owner", ([, claims, isOwner]) => {
  const person = (userClaim: string) => personIn({ sub: "1", ...claims }, { issuer: "", userClaim });
  expect(person("sub")).toMatchObject({ user: "1", email: isOwner ? claims.email : undefined });
  expect(person("email")).toEqual(
    isOwner ? expect.objectContaining({ user: claims.email }) : expect.stringContaining("not verified"),
  );
});
