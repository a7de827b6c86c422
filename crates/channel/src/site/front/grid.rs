//! The "Jobs by night" table of the front page: one row for each target, one column for each night.

use nightwheel_core::{Night, Outcome};
use serde::Serialize;

use crate::format::{Cell, History, Ledger, Loss, NightState, Target};

const MAX_COLUMNS: usize = 30;
const MAX_ROWS: usize = 60;

#[derive(Serialize)]
pub(super) struct Grid<'a> {
    /// The columns, newest first.
    nights: Vec<Column>,
    rows: Vec<Row<'a>>,
    /// The number of rows that did not fit.
    more: usize,
}

#[derive(Serialize)]
struct Column {
    date: Night,
    /// The day of the month: `07`.
    day: String,
    /// The month: `Dec`.
    month: String,
    /// For a column that stands for several nights on which nothing ran, how many there are.
    idle_nights: usize,
    /// Whether the night has a page to link to.
    has_page: bool,
    /// Whether this is the newest night on which every job succeeded.
    is_last_complete: bool,
}

#[derive(Serialize)]
struct Row<'a> {
    /// The id of the job or of the uploaded project.
    id: &'a str,
    last_good: Option<Night>,
    /// Whether the target's newest files are older than they should be.
    stale: bool,
    /// One for each column.
    cells: Vec<GridCell>,
}

#[derive(Serialize)]
struct GridCell {
    /// `None` if the target did not run on that night.
    outcome: Option<Outcome>,
    /// What has happened to its files since.
    loss: Option<Loss>,
    /// The night to link to, if it has a page.
    link_date: Option<Night>,
}

impl<'a> Grid<'a> {
    pub(super) fn of(ledger: &'a Ledger, history: &History) -> Self {
        let nights = columns(ledger);
        let mut rows: Vec<Row> = ledger
            .targets
            .iter()
            .map(|(id, target)| row(id, target, &nights, history))
            .collect();
        let more = rows.len().saturating_sub(MAX_ROWS);
        rows.sort_by_key(|row| !row.stale);
        rows.truncate(MAX_ROWS);
        Self { nights, rows, more }
    }
}

fn columns(ledger: &Ledger) -> Vec<Column> {
    let last_complete = ledger.last_complete();
    let column = |night: Night, has_page, idle_nights| Column {
        date: night,
        day: night.date().format("%d").to_string(),
        month: night.date().format("%b").to_string(),
        idle_nights,
        has_page,
        is_last_complete: last_complete == Some(night),
    };
    let mut columns = Vec::new();
    let mut nights = ledger.nights.iter().rev().peekable();
    while columns.len() < MAX_COLUMNS
        && let Some((&night, entry)) = nights.next()
    {
        if entry.state == NightState::Pruned {
            continue;
        }
        columns.push(column(night, entry.is_listed(), 0));
        // The dates that the ledger lacks between two nights share one column, named after the last of them.
        if let Some((earlier, _)) = nights
            .peek()
            .filter(|(_, entry)| entry.state != NightState::Pruned)
        {
            let between =
                Vec::from_iter(earlier.through(night).skip(1).filter(|date| *date != night));
            columns.extend(
                between
                    .last()
                    .map(|last| column(*last, false, between.len())),
            );
        }
    }
    columns.truncate(MAX_COLUMNS);
    columns
}

fn row<'a>(id: &'a str, target: &Target, columns: &[Column], history: &History) -> Row<'a> {
    let grid_cell = |column: &Column| {
        let cell = history
            .nights
            .get(&column.date)
            .and_then(|cells| cells.get(id))
            .copied();
        GridCell {
            outcome: cell.map(Cell::outcome),
            loss: cell.and_then(Cell::loss),
            link_date: column.has_page.then_some(column.date),
        }
    };
    let cells: Vec<GridCell> = columns.iter().map(grid_cell).collect();
    let nights_since_good = columns
        .iter()
        .take_while(|column| Some(column.date) > target.last_good)
        .count();
    let has_failed = |cell: &GridCell| cell.outcome == Some(Outcome::Failed) || cell.loss.is_some();
    let missed = columns[..nights_since_good]
        .iter()
        .filter(|column| column.idle_nights == 0);
    // An upload need not report its failure, and it may still arrive for the newest night.
    let stale = cells[..nights_since_good].iter().any(has_failed)
        || (target.recipe.is_none() && missed.count() > 1);
    Row {
        id,
        last_good: target.last_good,
        stale,
        cells,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::format::Manifest;
    use crate::site::fixtures::{Example, date, job};

    /// Returns a channel whose one job had these outcomes, one on each night.
    fn nights_of(outcomes: &[Outcome]) -> Example {
        let mut example = Example::default();
        for (day, outcome) in (1..).zip(outcomes) {
            let mut manifest = Manifest::new(date(day));
            manifest.jobs.push(job("a", &[*outcome]));
            example.add(manifest);
        }
        example
    }

    fn is_stale(example: &Example) -> bool {
        Grid::of(&example.ledger, &example.records.history).rows[0].stale
    }

    #[test]
    fn a_job_is_stale_if_it_has_failed_since_it_last_succeeded() {
        use Outcome::{Cancelled, Failed, Ok};
        assert!(is_stale(&nights_of(&[Ok, Failed, Cancelled])));
        assert!(!is_stale(&nights_of(&[Failed, Ok, Cancelled])));
    }

    #[test]
    fn an_upload_is_stale_once_it_has_missed_a_night_that_is_over() {
        let mut example = nights_of(&[Outcome::Ok; 3]);
        for (last_good, expected) in [(3, false), (2, false), (1, true)] {
            let target = example.ledger.targets.get_mut("a").unwrap();
            target.recipe = None;
            target.last_good = Some(date(last_good));
            assert_eq!(is_stale(&example), expected, "{last_good}");
        }
    }
}
