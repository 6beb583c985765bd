// Starts Swagger UI. Requests go out with the visitor's session, so changes need the CSRF token.
const { csrf, csrfHeader } = document.getElementById("docs").dataset;

const dark = matchMedia("(prefers-color-scheme: dark)").matches;
const theme = document.documentElement.dataset.theme;
document.documentElement.classList.toggle("dark-mode", theme ? theme === "dark" : dark);

SwaggerUIBundle({
  url: "schema",
  dom_id: "#docs",
  displayRequestDuration: true,
  defaultModelsExpandDepth: 0,
  validatorUrl: null, // By default it would send the document to a public validator.
  requestInterceptor(request) {
    request.headers[csrfHeader] = csrf;
    return request;
  },
});
