function New-JoinedHost {
    New-TakenHost @{ committed = @{ revision = 'r1' } }
    New-Folder 'C:\var\log'
}

It 'keeps the end of a large log, unless its service rotates it' {
    $MaxServiceLogBytes = 4
    foreach ($log in 'C:\log\a', 'C:\log\b') { Write-File $log '0123456789' }
    Limit-ServiceLog @{ log = 'C:\log\a' }, @{ log = 'C:\log\b'; rotatesItsLog = $true }, @{ log = 'C:\log\none' }
    Assert-Equal @('', '6789', '0123456789') @('a', 'a.1', 'b' | ForEach-Object { Read-Text "C:\log\$_" })
}

It 'copies the step log for the kubelet when it has changed' {
    New-JoinedHost
    Publish-StepLog (Read-Record)
    Assert-AtRest { Publish-StepLog (Read-Record) }
    Write-Step 'One more.'
    Publish-StepLog (Read-Record)
    Assert-Equal (Read-Text $StepLogPath) (Read-Text $ServedLogPath)
    Unpublish-StepLog
    Assert-Exist 'C:\var\log' -Absent $ServedLogFolder
}

It 'writes and deletes nothing through a link, or in a folder that a user owns' {
    New-JoinedHost
    Write-File 'C:\theirs\winpool.log' 'theirs'
    $link = [IO.Directory]::CreateSymbolicLink((Get-NativePath $ServedLogFolder), (Get-NativePath 'C:\theirs'))
    Publish-StepLog (Read-Record)
    Unpublish-StepLog
    $link.Delete()
    Move-Folder 'C:\theirs' $ServedLogFolder
    $Fake.Owners[$ServedLogFolder] = 'S-1-5-21-1-2-3-1001'
    Publish-StepLog (Read-Record)
    Unpublish-StepLog
    Assert-Equal 'theirs' (Read-Text $ServedLogPath)
    Assert-Logged 'is a link or belongs to a user'
}
