// The views of a fleet and of its cameras.

import { addView, stylesheet } from "../shell/index.js";
import { openAudit } from "./audit.js";
import { reportClashes } from "./clashes.js";
import { openFleet } from "./fleet.js";
import { openLabels } from "./labels.js";
import * as outbox from "./outbox.js";
import { openOverview } from "./overview.js";
import { openReview } from "./review.js";

stylesheet(new URL("fleet.css", import.meta.url));
stylesheet(new URL("cards.css", import.meta.url));

addView({ name: "fleet", title: "Fleet", nav: "main", order: 50, open: openFleet });
addView({ name: "fleet-audit", title: "Audit", nav: "main", order: 55, open: openAudit });
addView({ name: "overview", title: "Overview", nav: "camera", order: 50, open: openOverview });
addView({ name: "review", title: "Review", nav: "camera", order: 60, open: openReview });
addView({
  name: "audit",
  title: "Audit",
  nav: "camera",
  order: 70,
  withoutCamera: "fleet-audit",
  open: openAudit,
});
addView({ name: "labels", title: "Labels", nav: "camera", order: 80, open: openLabels });

outbox.events.addEventListener("change", reportClashes);
outbox.deliver();
