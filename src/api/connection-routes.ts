export const connectionRoutes = {};
