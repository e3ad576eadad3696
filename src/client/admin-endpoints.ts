import type { shapes } from "./admin-shapes.ts";

export type Shapes = typeof shapes;
export type Operation = keyof Shapes;

const T = "/admin/tenants/:tenant";
const TEMPLATE = "/admin/templates/:name";

/** Where each operation is. The compiler holds the names and paths to the routes' own, and a test the methods. */
export const ENDPOINTS: { [Name in Operation]: `${"GET" | "POST" | "PUT" | "DELETE"} ${Shapes[Name]["path"]}` } = {
  listTenants: "GET /admin/tenants",
  putTenant: `PUT ${T}`,
  getTenant: `GET ${T}`,
  deleteTenant: `DELETE ${T}`,
  revoke: `POST ${T}/revocations`,
  listRevocations: `GET ${T}/revocations`,
  getReceipt: `GET ${T}/revocations/:id`,
  lift: `DELETE ${T}/revocations/:id`,
  staleAgents: `GET ${T}/stale-agents`,
  status: `GET ${T}/status`,
  refreshServer: `POST ${T}/servers/:server/refresh`,
  acceptDefinitions: `POST ${T}/servers/:server/accept`,
  explain: `POST ${T}/explain`,
  listSecrets: `GET ${T}/secrets`,
  putSecret: `PUT ${T}/secrets/:name`,
  deleteSecret: `DELETE ${T}/secrets/:name`,
  createKey: `POST ${T}/keys`,
  listKeys: `GET ${T}/keys`,
  deleteKey: `DELETE ${T}/keys/:id`,
  listApprovals: `GET ${T}/approvals`,
  getApproval: `GET ${T}/approvals/:id`,
  approve: `POST ${T}/approvals/:id/approve`,
  deny: `POST ${T}/approvals/:id/deny`,
  audit: `GET ${T}/audit`,
  auditExport: `GET ${T}/audit/export`,
  auditVerify: `GET ${T}/audit/verify`,
  auditStatus: `GET ${T}/audit/status`,
  auditSeries: `GET ${T}/audit/series`,
  metrics: `GET ${T}/metrics`,
  listConnections: `GET ${T}/users/:user/connections`,
  createConnectLink: `POST ${T}/users/:user/connections/:server`,
  removeConnection: `DELETE ${T}/users/:user/connections/:server`,
  createUserLink: `POST ${T}/users/:user/links`,
  revokeFleet: "POST /admin/revocations",
  listFleetRevocations: "GET /admin/revocations",
  getFleetReceipt: "GET /admin/revocations/:id",
  liftFleet: "DELETE /admin/revocations/:id",
  fleetAudit: "GET /admin/audit",
  fleetAuditExport: "GET /admin/audit/export",
  fleetAuditVerify: "GET /admin/audit/verify",
  listTemplates: "GET /admin/templates",
  putTemplate: `PUT ${TEMPLATE}`,
  getTemplate: `GET ${TEMPLATE}`,
  deleteTemplate: `DELETE ${TEMPLATE}`,
  templateStatus: `GET ${TEMPLATE}/status`,
  putTemplateSecret: `PUT ${TEMPLATE}/secrets/:secret`,
  deleteTemplateSecret: `DELETE ${TEMPLATE}/secrets/:secret`,
  acceptTemplateDefinitions: `POST ${TEMPLATE}/servers/:server/accept`,
  createToken: "POST /admin/tokens",
  listTokens: "GET /admin/tokens",
  deleteToken: "DELETE /admin/tokens/:id",
  reencrypt: "POST /admin/reencrypt",
  consoleLink: "POST /admin/console-links",
  openApi: "GET /admin/openapi.json",
};

/** These answer with a download, which is handed over unread. */
export const DOWNLOADS: { [Name in Operation as Shapes[Name]["result"] extends "response" ? Name : never]: true } = {
  auditExport: true,
  fleetAuditExport: true,
  metrics: true,
};
