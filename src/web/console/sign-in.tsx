import { spendConsoleLink } from "../../api/console-routes.ts";
import { operatorOf } from "../../api/operator.ts";
import { type Form, readForm, requireSameOrigin } from "../forms.ts";
import { page, pageRouter } from "../layout.tsx";
import { Field, Hidden } from "../parts.tsx";
import { baseOf, CONSOLE } from "./desk.tsx";
import { closeConsoleSession, type ConsoleContext, consoleOperator, openConsoleSession } from "./session.ts";

const SIGN_IN = `${CONSOLE}/sign-in`;
/** A page of the console, in the characters that a URL keeps as they are. */
const CONSOLE_PAGE = /^\/console\/[!-~]*$/;

function signInPage(c: ConsoleContext, { returnTo }: Form, mistake?: string): Promise<Response> {
  return page(
    c,
    { title: "Sign in", context: "Console", status: mistake ? 403 : 200 },
    <>
      <h1>Sign in to the console</h1>
      {mistake && (
        <p class="notice bad" role="alert">
          {mistake}
        </p>
      )}
      <form class="stack" method="post" action={SIGN_IN}>
        <Hidden fields={{ returnTo }} />
        <Field label="Admin token" name="token" type="password" required />
        <button class="primary">Sign in</button>
      </form>
      <p class="muted small">
        Paste <code>CALLGATE_ADMIN_TOKEN</code> or a named token. Or run <code>callgate open</code> for a link that
        signs you in.
      </p>
    </>,
  );
}

export const signInRoutes = pageRouter();

signInRoutes.get(SIGN_IN, async (c) => {
  const { link, returnTo, undone } = c.req.query();
  if (link === undefined)
    return signInPage(c, { returnTo }, undone && "Your session had ended, so nothing was changed.");
  // A link checker asks with HEAD, and must not use the link up.
  const spent = c.req.method === "GET" ? await spendConsoleLink(c.env, link) : undefined;
  if (spent?.token) await openConsoleSession(c, spent.token);
  if (spent ?? (await consoleOperator(c))) return c.redirect(baseOf(spent?.tenant), 303);
  return signInPage(c, {}, "This link has been used or has expired.");
});

signInRoutes.post(SIGN_IN, async (c) => {
  const { token = "", returnTo = "" } = await readForm(c.req.raw);
  if (!(await operatorOf(c.env, token)))
    return signInPage(c, { returnTo }, "That token is not valid. It may have been deleted, or have expired.");
  await openConsoleSession(c, token);
  return c.redirect(CONSOLE_PAGE.test(returnTo) ? returnTo : CONSOLE, 303);
});

signInRoutes.post(`${CONSOLE}/sign-out`, async (c) => {
  requireSameOrigin(c.req.raw);
  await closeConsoleSession(c);
  return c.redirect(SIGN_IN, 303);
});
