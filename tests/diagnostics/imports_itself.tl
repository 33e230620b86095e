import "imports_itself.tl" as again
