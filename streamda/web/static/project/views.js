// The views of `streamda start`: its cameras, one camera's regions, and naming pictures.

import { addView, stylesheet } from "../shell/index.js";
import { openCameras } from "./cameras.js";
import { openLive } from "./live.js";
import { openNaming } from "./naming.js";

stylesheet(new URL("project.css", import.meta.url));
addView({ name: "cameras", title: "Cameras", nav: "main", order: 10, open: openCameras });
addView({ name: "naming", title: "Pictures", nav: "main", order: 20, open: openNaming });
addView({ name: "live", title: "Live", nav: "camera", order: 10, open: openLive });
