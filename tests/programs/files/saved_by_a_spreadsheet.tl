# The same table: a title, a blank line, a byte-order mark, CRLF, semicolons, decimal commas and empty rows.
print(load("table_excel.csv", columns=["height", "weight"]))
print(load("table_bom.csv"))
