import * as z from "zod";
import type { Caller } from "./caller.ts";
import { fingerprint } from "./digest.ts";
import { nameField, textField, urlField } from "./fields.ts";
import { FIELD_LIMITS } from "./limits.ts";
import type { Fault } from "./problem.ts";

const claimsField = z.record(textField, z.union([z.string(), z.number(), z.boolean()]));
const scopesField = z
  .array(textField.regex(/^[!#-[\]-~]+$/, "Give one scope in each entry, without spaces or quotes."))
  .max(FIELD_LIMITS.scopes);
const domainField = textField.regex(/^[^\s@*/]+$/, "Give the domain alone, as in example.com.").toLowerCase();

const directoryShape = {
  issuer: urlField.describe("Exactly as in the tokens' iss claim."),
  userClaim: textField.optional().describe("The default is sub."),
  groupsClaim: textField.optional().describe("The default is groups. Dots lead into nested claims."),
  userPrefix: textField.optional().describe("Put in front of each user, to keep issuers apart."),
  groupPrefix: textField.optional().describe("Put in front of each group."),
  directory: nameField.optional().describe("Issuers with the same name here mean the same people by the same names."),
  scopes: scopesField.optional().describe("The scopes that clients are told to ask for."),
};

export const issuerSchema = z.strictObject({
  ...directoryShape,
  jwksUri: urlField.optional(),
  audience: z
    .union([textField, z.array(textField).min(1).max(FIELD_LIMITS.issuers)], "Give an audience or a list of them.")
    .optional(),
  claims: claimsField.optional().describe("Claims that a token must have."),
  cloudflareAccess: z.boolean().optional().describe("Also take the token from the Cf-Access-Jwt-Assertion header."),
});
export type IssuerConfig = z.output<typeof issuerSchema>;

const ALLOW_FIX = 'Say who may sign in: domains, groups, users or claims, or "everyone": true.';

export const loginSchema = z.strictObject({
  ...directoryShape,
  clientId: textField,
  secret: nameField.describe("The name of the secret that holds the client secret."),
  allow: z
    .strictObject(
      {
        domains: z.array(domainField).optional().describe("Of a verified email address."),
        groups: z.array(textField).optional(),
        users: z.array(textField).optional().describe("Users, or verified email addresses."),
        claims: claimsField.optional(),
        everyone: z.literal(true).optional(),
      },
      { error: ({ code }) => (code === "invalid_type" ? ALLOW_FIX : undefined) },
    )
    .describe("Who may sign in. Every field that is given must fit."),
  providerScopes: scopesField.optional().describe("Asked of the provider with openid. The default is email, profile."),
  userInfo: z.boolean().optional().describe("False reads claims from the ID token alone."),
  days: z
    .number()
    .positive()
    .max(FIELD_LIMITS.signInDays)
    .optional()
    .describe("How long a client stays signed in. The default is 7."),
});
export type LoginConfig = z.output<typeof loginSchema>;

/** What an issuer and the login have in common: a source of users. */
export type Directory = Pick<IssuerConfig, keyof typeof directoryShape>;

export interface IdentityConfig {
  issuers?: IssuerConfig[];
  login?: LoginConfig;
}

/** Changes with any setting that bears on whether a token verifies, or on who it stands for. */
export function issuerFingerprint(issuer: IssuerConfig): string {
  return fingerprint({ ...issuer, scopes: undefined, directory: undefined });
}

/** Changes with any setting that can only be checked while a person signs in. */
export function loginFingerprint(login: LoginConfig): string {
  const { issuer, clientId, userClaim, groupsClaim, userPrefix, groupPrefix, userInfo = true, allow } = login;
  return fingerprint([issuer, clientId, userClaim, groupsClaim, userPrefix, groupPrefix, userInfo, allow.claims]);
}

/** Whether the rule lets this person in, apart from its `claims`. */
export function isAllowed({ domains, groups, users }: LoginConfig["allow"], caller: Caller): boolean {
  const { user, email } = caller;
  return (
    (domains?.some((domain) => email?.endsWith(`@${domain}`)) ?? true) &&
    (groups?.some((group) => caller.groups.includes(group)) ?? true) &&
    (users?.some((name) => name === user || name.toLowerCase() === email) ?? true)
  );
}

function isOneDirectory(a: Directory, b: Directory): boolean {
  const isSameSource = a.issuer === b.issuer && (a.userClaim ?? "sub") === (b.userClaim ?? "sub");
  return isSameSource || (a.directory !== undefined && a.directory === b.directory);
}

function directoriesOf({ issuers = [], login }: IdentityConfig): Directory[] {
  return login ? [...issuers, login] : issuers;
}

/** The prefixes of other issuers that this one could spell: with no prefix of its own, it could name `partner:bob`. */
export function foreignPrefixes(config: IdentityConfig, own: Directory): string[] {
  const { userPrefix: mine = "" } = own;
  return directoriesOf(config)
    .filter((other) => !isOneDirectory(own, other))
    .map(({ userPrefix = "" }) => userPrefix)
    .filter((prefix) => prefix.startsWith(mine));
}

function sharedNameFaults(config: IdentityConfig): Fault[] {
  return directoriesOf(config).flatMap((own, index, all) => {
    const rival = all
      .slice(0, index)
      .findIndex((each) => each.userPrefix === own.userPrefix && !isOneDirectory(each, own));
    if (rival < 0) return [];
    const message = `Its users could pass for those of issuers[${rival}]. Give each its own userPrefix, or give both the same "directory" if they are the same people.`;
    return [{ field: `${own === config.login ? "login" : `issuers[${index}]`}.userPrefix`, message }];
  });
}

function audienceFaults({ audience, claims = {}, cloudflareAccess }: IssuerConfig, index: number): Fault[] {
  if (audience === undefined) {
    const message = "Give the audience (AUD) tag of the Access application.";
    return cloudflareAccess ? [{ field: `issuers[${index}].audience`, message }] : [];
  }
  if (Object.keys(claims).length > 0) return [];
  return [{ field: `issuers[${index}].claims`, message: "A custom audience needs claims that name this tenant." }];
}

function allowFaults({ everyone, claims = {}, ...lists }: LoginConfig["allow"]): Fault[] {
  const hasRule = Object.keys(lists).length + Object.keys(claims).length > 0;
  if (hasRule !== (everyone === true)) return [];
  return [{ field: "login.allow", message: hasRule ? 'Give either a rule or "everyone", not both.' : ALLOW_FIX }];
}

/** What is wrong with these settings beyond their shape. */
export function identityFaults(config: IdentityConfig): Fault[] {
  return [
    ...(config.issuers ?? []).flatMap(audienceFaults),
    ...(config.login ? allowFaults(config.login.allow) : []),
    ...sharedNameFaults(config),
  ];
}
