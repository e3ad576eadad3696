import { connectAgent, startIssuer, supportDesk } from "../support/index.ts";

/** The support desk with one issuer, and ways to mint its tokens and call with them. */
export async function deskWithIssuer(settings = {}, { provider = {}, ...extra }: any = {}) {
  const idp = await startIssuer(provider);
  const issuer = { issuer: idp.issuer, ...settings };
  const desk = await supportDesk({ config: { issuers: [issuer], ...extra } });
  const { admin } = desk;
  const mint = (claims = {}, header = {}) => idp.mint({ aud: admin.mcpUrl(), ...claims }, header);
  const call = async (token, { server = undefined as string | undefined, tool = "echo", headers = {} } = {}) =>
    (await connectAgent(admin.mcpUrl({ server }), await token)).call(server ? tool : `desk__${tool}`, {}, { headers });
  const reasons = async () => JSON.stringify(await admin.status());
  const setIssuers = (...issuers) => admin.configure({ ...desk.config, issuers });
  return { ...desk, idp, issuer, mint, call, reasons, setIssuers };
}

export const seconds = (offset = 0) => Math.floor(Date.now() / 1000) + offset;
