//! Which rows of a table are its titles and header, and which are data.

use super::*;

#[test]
fn a_row_of_data_is_never_skipped() {
    assert_tables(&[
        ("name,score\nann,\nbob,2\n", "columns=score missing=nan", "[[nan], [2.0]]"),
        ("name,score\nann,\ncy,NA\nbob,2\n", "columns=1 missing=nan", "[[nan], [nan], [2.0]]"),
        ("name,score\nann,absent\nbob,2\n", "columns=1", "row 2, column 2 (`score`): `absent` is not a number"),
        ("ann,NA\nbob,2\n", "columns=1 missing=nan", "[[nan], [2.0]]"),
        ("ann,True\nbob,False\n", "columns=1", "[[1.0], [0.0]]"),
        ("ann,\nbob,2\n", "columns=1 missing=nan", "`header=false`"),
        ("ann,\ncy,\nbob,2\n", "columns=1 missing=nan header=false", "[[nan], [nan], [2.0]]"),
        ("level\nNone\nNone\n1\n3\n", "missing=nan", "row 2, column 1 (`level`): `None` is not a number"),
        ("level\nlow\n1\n", "", "row 2, column 1 (`level`): `low` is not a number"),
        ("None\n1\n", "", "row 1, column 1: `None` is not a number"),
        ("a,b\nx,y\n1,2\n", "", "row 2, column 1 (`a`): `x` is not a number"),
        ("a,b\n1,2\n", "header=false", "row 1, column 1: `a` is not a number"),
        ("1,2\nx,y\n3,4\n", "columns=y", "row 1, column 1: this row looks like data"),
    ]);
}

#[test]
fn titles_and_comments_are_skipped() {
    assert_tables(&[
        ("Results\n\nx\n1\n", "", "[[1.0]]"),
        ("Results,\nby Ann,\n,\nx,y\n1,5\n", "", "[[1.0, 5.0]]"),
        ("Results\n1.5,5\n", "header=false", "[[1.5, 5.0]]"),
        ("Results, in full, by Ann\nx,y\n1,5\n", "", "[[1.0, 5.0]]"),
        ("# run,7\n# x,y\n0,1\n0.5,2\n", "", "[[0.0, 1.0], [0.5, 2.0]]"),
        ("# x,y\n1,5\n", "header=true", "[[1.0, 5.0]]"),
        ("true,guess\n1,0\n", "", "[[1.0, 0.0]]"),
        (",x\n0,\n1,2\n", "missing=nan", "[[0.0, nan], [1.0, 2.0]]"),
        (",x\n0,1.5\n", "columns=0", "[[0.0]]"),
    ]);
}

#[test]
fn the_header_is_the_row_that_has_the_names() {
    assert_tables(&[
        ("# x,y\n1.000000000000000000e+00,5.0e+00\n", "columns=y,x", "[[5.0, 1.0]]"),
        ("# of kids,age\n1,5\n", "columns=age", "[[5.0]]"),
        ("Year,2020\nx,y\n1,5\n", "columns=y", "[[5.0]]"),
        ("city,2019,2020\nRome,0.5,1.5\n", "columns=\"2020\"", "[[1.5]]"),
        ("x,y\n1,5\n", "columns=y header=false", "a table without a header has no names"),
    ]);
}

#[test]
fn integers_that_count_up_over_fractions_may_be_a_header() {
    let pandas = "0,1,2\n0.5,1.5,2.5\n";
    assert_tables(&[
        (pandas, "", "row 1, column 1: `0, 1, 2` may be the names of the columns, or data; say `header=true`"),
        (pandas, "header=true", "[[0.5, 1.5, 2.5]]"),
        (pandas, "header=false", "[[0.0, 1.0, 2.0], [0.5, 1.5, 2.5]]"),
        ("Results,,\n0,1,2\n0.5,1.5,2.5\n", "header=true", "[[0.5, 1.5, 2.5]]"),
        ("0,1\n7,8\n9,1.0\n", "columns=0", "`header=true`"),
        ("0\n0.5\n", "", "`header=true`"),
        (",0,1\n0,5,7\n", "missing=nan", "`header=true`"),
        ("1990,2000,2005\n0.5,1,2\n", "", "`header=true`"),
        ("city,2019,2020\nRome,0.5,1.5\n", "columns=1,2", "`header=true`"),
        ("id,2019,2020\n1,5,7\n", "", "`id` is not a number"),
        ("id,2019,2020\n1,5,7\n", "header=true", "[[1.0, 5.0, 7.0]]"),
        ("0,1,2\n3,4,5\n", "", "[[0.0, 1.0, 2.0], [3.0, 4.0, 5.0]]"),
        ("3,1,2\n0.5,4,5\n", "", "[[3.0, 1.0, 2.0], [0.5, 4.0, 5.0]]"),
        ("x,y\n0,1\n0.5,2\n", "", "[[0.0, 1.0], [0.5, 2.0]]"),
        ("0,1,2\n", "header=true", "there is no data below the header"),
    ]);
}
